//! Certificates for a loopback HTTPS server, under an authority that nothing trusts.

use std::sync::Arc;

use rustls::{
    RootCertStore, ServerConfig,
    pki_types::{CertificateDer, PrivateKeyDer, pem::PemObject},
    server::WebPkiClientVerifier,
};

use super::{outcome::Outcome, sandbox::Sandbox};

/// Where in the sandbox [`server_config`] puts the authority's certificate.
pub(crate) const TEST_CA: &str = "ca.pem";

/// With `checks_clients`, a client must show a certificate of the same authority, such as `leaf.pem`.
pub(crate) fn server_config(sandbox: &Sandbox, checks_clients: bool) -> ServerConfig {
    make_certificates(sandbox);
    let certificate = CertificateDer::from_pem_file(sandbox.path("leaf.pem")).unwrap();
    let key = PrivateKeyDer::from_pem_file(sandbox.path("leaf.key")).unwrap();
    #[allow(deprecated, reason = "the provider that the executable uses")]
    let provider = Arc::new(rustls::crypto::ring::default_provider());
    let verifier = if checks_clients {
        let mut roots = RootCertStore::empty();
        roots
            .add(CertificateDer::from_pem_file(sandbox.path(TEST_CA)).unwrap())
            .unwrap();
        WebPkiClientVerifier::builder_with_provider(roots.into(), Arc::clone(&provider))
            .build()
            .unwrap()
    } else {
        WebPkiClientVerifier::no_client_auth()
    };
    ServerConfig::builder_with_provider(provider)
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_client_cert_verifier(verifier)
        .with_single_cert(vec![certificate], key)
        .unwrap()
}

fn make_certificates(sandbox: &Sandbox) {
    let make_authority = "req -x509 -newkey rsa:2048 -nodes -subj /CN=authority \
        -addext keyUsage=keyCertSign -keyout ca.key -out ca.pem";
    let make_request = "req -newkey rsa:2048 -nodes -subj /CN=leaf -keyout leaf.key -out leaf.csr";
    let sign_request = "x509 -req -sha256 -in leaf.csr -CA ca.pem -CAkey ca.key -set_serial 1 \
        -extfile leaf.cnf -out leaf.pem";
    sandbox.write("leaf.cnf", "subjectAltName=IP:127.0.0.1\n");
    // Some sandboxes have a `PATH` without openssl.
    let openssl = which::which("openssl").unwrap();
    for arguments in [make_authority, make_request, sign_request] {
        let outcome = Outcome::of(sandbox.program(&openssl).args(arguments.split(' ')));
        assert_eq!(outcome.status, Some(0), "{}", outcome.text());
    }
}
