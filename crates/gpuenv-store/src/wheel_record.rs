//! Reads and writes `RECORD`, the CSV file in which a distribution lists its files.

use std::io;

use base64::{Engine, engine::general_purpose::URL_SAFE_NO_PAD};

const HASH_PREFIX: &str = "sha256=";

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct RecordRow {
    /// Relative to the folder that holds the `.dist-info` folder.
    pub path: String,
    pub sha256: Option<[u8; 32]>,
    pub size: Option<u64>,
}

/// Rows that cannot be read are left out.
pub fn parse(text: &str) -> Vec<RecordRow> {
    let reader = csv::ReaderBuilder::new()
        .has_headers(false)
        .flexible(true)
        .from_reader(text.as_bytes());
    let mut rows = Vec::new();
    for row in reader.into_records().flatten() {
        let fields: Vec<&str> = row.iter().collect();
        // A path whose commas were not quoted is spread over several fields.
        if let [path_parts @ .., hash, size] = fields.as_slice()
            && !path_parts.is_empty()
        {
            rows.push(RecordRow {
                path: path_parts.join(","),
                sha256: parse_hash(hash),
                size: size.parse().ok(),
            });
        }
    }
    rows
}

fn parse_hash(field: &str) -> Option<[u8; 32]> {
    let encoded = field.strip_prefix(HASH_PREFIX)?.trim_end_matches('=');
    URL_SAFE_NO_PAD.decode(encoded).ok()?.try_into().ok()
}

pub fn render(rows: &[RecordRow]) -> io::Result<Vec<u8>> {
    let mut writer = csv::Writer::from_writer(Vec::new());
    for row in rows {
        let hash = match row.sha256 {
            Some(sha256) => format!("{HASH_PREFIX}{}", URL_SAFE_NO_PAD.encode(sha256)),
            None => String::new(),
        };
        let size = row.size.map(|size| size.to_string()).unwrap_or_default();
        writer.write_record([&row.path, &hash, &size])?;
    }
    writer.into_inner().map_err(|error| error.into_error())
}

#[cfg(test)]
mod tests {
    use rattler_digest::{Sha256, compute_bytes_digest};

    use super::*;

    #[test]
    fn a_record_is_written_as_pip_writes_it() {
        let rows = [
            RecordRow {
                path: "a,b.py".into(),
                sha256: Some(compute_bytes_digest::<Sha256>("").into()),
                size: Some(0),
            },
            RecordRow {
                path: "RECORD".into(),
                sha256: None,
                size: None,
            },
        ];
        let text = "\"a,b.py\",sha256=47DEQpj8HBSa-_TImW-5JCeuQeRkm5NMpJWZG3hSuFU,0\nRECORD,,\n";
        assert_eq!(render(&rows).unwrap(), text.as_bytes());
        assert_eq!(parse(text), rows);
    }
}
