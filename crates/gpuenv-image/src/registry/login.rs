//! Finds the credentials that `docker login` or `podman login` has stored, and answers a registry's challenge.

use std::io::Read;

use docker_credential::{CredentialRetrievalError, DockerCredential};
use gpuenv_channel::{Body, Client, Exchange};
use http::{HeaderMap, HeaderValue, Method, header};
use serde::Deserialize;
use url::{Url, form_urlencoded};

use crate::{location::DEFAULT_REGISTRY, oci::MAX_DOCUMENT_SIZE};

/// Docker stores the default registry's login under this older name.
const DEFAULT_REGISTRYS_KEY: &str = "https://index.docker.io/v1/";

pub(super) struct Login {
    credential: Option<DockerCredential>,
    /// Why there is none, if a credential helper has failed.
    helper_failure: Option<String>,
}

#[derive(Deserialize)]
struct Grant {
    token: Option<String>,
    access_token: Option<String>,
}

impl Login {
    pub(super) fn stored_for(host: &str) -> Self {
        let dockers_key = if host == DEFAULT_REGISTRY {
            DEFAULT_REGISTRYS_KEY
        } else {
            host
        };
        let found = docker_credential::get_credential(dockers_key)
            .or_else(|error| docker_credential::get_podman_credential(host).map_err(|_| error));
        // What a helper prints may hold a secret, so only its name is kept.
        let helper_failure = match &found {
            Err(CredentialRetrievalError::HelperFailure { helper, .. }) => Some(format!(
                "the credential helper `{helper}` has given no login"
            )),
            Err(CredentialRetrievalError::HelperCommunicationError) => {
                Some("the credential helper in Docker's config.json cannot be run".into())
            }
            _ => None,
        };
        Self {
            credential: found.ok(),
            helper_failure,
        }
    }

    /// Why a registry may have refused.
    pub(super) fn describe(&self) -> &str {
        match self.credential {
            Some(_) => "the stored login is wrong, or may not do this",
            None => self
                .helper_failure
                .as_deref()
                .unwrap_or("no login is stored for it"),
        }
    }

    /// The `Authorization` header that meets a `WWW-Authenticate` header of `registry`. `scope` says
    /// what the token is to allow.
    pub(super) fn answer(
        &self,
        challenge: &str,
        registry: &Url,
        scope: &str,
        client: &Client,
    ) -> Result<Option<HeaderValue>, gpuenv_channel::ChannelError> {
        let challenges = http_auth::parse_challenges(challenge).unwrap_or_default();
        let Some(bearer) = challenges
            .iter()
            .find(|challenge| challenge.scheme.eq_ignore_ascii_case("bearer"))
        else {
            return Ok(self.basic());
        };
        let parameter = |wanted: &str| {
            bearer
                .params
                .iter()
                .find(|(name, _)| name.eq_ignore_ascii_case(wanted))
                .map(|(_, value)| value.to_unescaped())
        };
        // A password that would be sent to the registry encrypted is not sent in the clear elsewhere.
        let is_as_safe = |realm: &Url| ["https", registry.scheme()].contains(&realm.scheme());
        let Some(mut realm) = parameter("realm")
            .and_then(|text| text.parse().ok())
            .filter(is_as_safe)
        else {
            return Ok(None);
        };
        let service = parameter("service").unwrap_or_default();
        let question = [("service", service.as_str()), ("scope", scope)];

        let mut headers = HeaderMap::new();
        let form;
        let (method, body) = if let Some(DockerCredential::IdentityToken(token)) = &self.credential
        {
            let grant = [
                ("grant_type", "refresh_token"),
                ("refresh_token", token),
                ("client_id", "gpuenv"),
            ];
            form = form_urlencoded::Serializer::new(String::new())
                .extend_pairs(question)
                .extend_pairs(grant)
                .finish();
            headers.insert(
                header::CONTENT_TYPE,
                HeaderValue::from_static("application/x-www-form-urlencoded"),
            );
            (Method::POST, Body::Bytes(form.as_bytes()))
        } else {
            realm.query_pairs_mut().extend_pairs(question);
            headers.extend(self.basic().map(|value| (header::AUTHORIZATION, value)));
            (Method::GET, Body::Empty)
        };
        let reply = client.exchange(&Exchange {
            method,
            url: &realm,
            headers,
            body,
        })?;
        let grant: Option<Grant> = serde_json::from_reader(reply.take(MAX_DOCUMENT_SIZE)).ok();
        Ok(grant.and_then(|grant| {
            secret_header(&format!("Bearer {}", grant.token.or(grant.access_token)?))
        }))
    }

    fn basic(&self) -> Option<HeaderValue> {
        match self.credential.as_ref()? {
            DockerCredential::UsernamePassword(user, password) => {
                secret_header(&http_auth::basic::encode_credentials(user, password))
            }
            DockerCredential::IdentityToken(_) => None,
        }
    }
}

fn secret_header(text: &str) -> Option<HeaderValue> {
    let mut value = HeaderValue::from_str(text).ok()?;
    value.set_sensitive(true);
    Some(value)
}
