//! Reads `repodata.json` as it streams in, so that the whole document is never in memory.

use std::io::Read;

use crate::{
    block_writer::IndexWriter,
    error::RepodataError,
    json_stream::{JsonStream, parse_first},
    record::RawRecord,
};

/// Reads a subdir's `repodata.json`, one record at a time.
pub fn read_repodata(reader: impl Read) -> Result<IndexWriter, RepodataError> {
    let mut index = IndexWriter::default();
    let mut stream = JsonStream::new(reader);
    // conda takes an empty file for an empty subdir.
    if stream.peek()?.is_none() {
        return Ok(index);
    }
    stream.read_object(|stream, section| match section {
        "packages" | "packages.conda" => read_records(stream, None, &mut index),
        "v3" => read_v3_section(stream, &mut index),
        "info" => read_info(stream, &mut index),
        _ => stream.skip_value(),
    })?;
    if stream.peek()?.is_some() {
        return Err(stream.invalid("there is more after the end of the document"));
    }
    Ok(index)
}

fn read_info<R: Read>(
    stream: &mut JsonStream<R>,
    index: &mut IndexWriter,
) -> Result<(), RepodataError> {
    if stream.peek()? != Some(b'{') {
        return stream.skip_value();
    }
    stream.read_object(|stream, key| {
        if key != "base_url" || stream.peek()? != Some(b'"') {
            return stream.skip_value();
        }
        stream.read_value(|bytes| {
            let url = parse_first::<String>(bytes)?;
            index.base_url = Some(url.value);
            Ok(url.length)
        })
    })
}

/// The `v3` section groups records by their files' extension, and leaves it out of their keys.
fn read_v3_section<R: Read>(
    stream: &mut JsonStream<R>,
    index: &mut IndexWriter,
) -> Result<(), RepodataError> {
    stream.read_object(|stream, extension| match extension {
        "conda" | "tar.bz2" => read_records(stream, Some(extension), index),
        _ => stream.skip_value(),
    })
}

/// Reads an object from file names to records. Any other value, such as null, holds no records.
fn read_records<R: Read>(
    stream: &mut JsonStream<R>,
    omitted_extension: Option<&str>,
    index: &mut IndexWriter,
) -> Result<(), RepodataError> {
    if stream.peek()? != Some(b'{') {
        return stream.skip_value();
    }
    stream.read_object(|stream, key| match omitted_extension {
        Some(extension) => read_record(stream, &format!("{key}.{extension}"), index),
        None => read_record(stream, key, index),
    })
}

fn read_record<R: Read>(
    stream: &mut JsonStream<R>,
    file: &str,
    index: &mut IndexWriter,
) -> Result<(), RepodataError> {
    stream.read_value(|bytes| {
        let record = parse_first::<RawRecord<'_>>(bytes)?;
        index.push(file, &record.value);
        Ok(record.length)
    })
}

#[cfg(test)]
mod tests {
    use std::io;

    use proptest::{prelude::*, test_runner::RngSeed};
    use rattler_conda_types::RepoDataRecord;
    use serde_json::json;

    use super::*;
    use crate::{block::Block, file::IndexFile, json_stream::CHUNK_SIZE, listing::Source};

    /// Converts the document to an index file, and reads the records of one name back from that.
    fn records_of(name: &str, document: &[u8]) -> Vec<RepoDataRecord> {
        let mut blocks = read_repodata(document).unwrap().finish();
        let mut bytes = Vec::new();
        IndexFile::write(&mut blocks, &mut bytes).unwrap();

        let file = IndexFile::open(&bytes).unwrap();
        let block = Block::decode(file.get(name).unwrap().unwrap()).unwrap();
        let source = Source {
            channel: "file:///c/".into(),
            priority: 0,
            subdir: "noarch".into(),
            packages: "file:///c/noarch/".parse().unwrap(),
        };
        block
            .listings
            .iter()
            .map(|listing| block.record(name, listing, &source).unwrap())
            .collect()
    }

    fn error_of(document: impl Read) -> String {
        read_repodata(document).err().unwrap().to_string()
    }

    #[test]
    fn a_record_that_names_a_path_is_left_out() {
        let record =
            json!({"name": "a", "version": "1", "build": "0", "depends": null, "timestamp": 1.7e9});
        let document =
            json!({"packages": {"../../a-1-0.tar.bz2": record, "a-1-0.tar.bz2": record}});
        let records = records_of("a", document.to_string().as_bytes());
        let urls: Vec<_> = records.iter().map(|record| record.url.as_str()).collect();
        assert_eq!(urls, ["file:///c/noarch/a-1-0.tar.bz2"]);
    }

    #[test]
    fn limits_are_enforced() {
        let nested = format!(r#"{{"x": {}"#, "[".repeat(100_000));
        assert!(error_of(nested.as_bytes()).contains("nests deeper"));
        let endless = br#"{"x": ""#.chain(io::repeat(b'a'));
        assert!(error_of(endless).contains("larger than the limit"));
    }

    #[test]
    fn brackets_in_a_string_are_no_nesting() {
        let license = format!("\"{}", "[".repeat(100));
        let record = json!({"name": "a", "version": "1", "build": "0", "license": license});
        let document = json!({"packages": {"a-1-0.tar.bz2": record}});
        assert_eq!(records_of("a", document.to_string().as_bytes()).len(), 1);
    }

    #[test]
    fn the_base_url_is_read_among_other_information() {
        let document = br#"{"info": {"x": [{"base_url": "a"}], "base_url": "b", "y": null}}"#;
        let index = read_repodata(&document[..]).unwrap();
        assert_eq!(index.base_url.as_deref(), Some("b"));
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            cases: 64,
            ..Default::default()
        })]

        #[test]
        fn records_are_read_as_rattler_reads_them(
            depends in prop::collection::vec("[a-z]{1,5}( >=[0-9])?", 0..6),
            license in "\\PC{1,12}",
            number in 0u64..2000,
            before_edge in 0usize..900,
        ) {
            let record = json!({
                "name": "a",
                "version": "1.0",
                "build": "b",
                "build_number": number,
                "depends": depends,
                "license": license,
                "subdir": "noarch",
                "noarch": "python",
                "size": number + 1,
                "sha256": "ab".repeat(32),
                "timestamp": 1_700_000_000_123u64,
                "track_features": "x y",
            });
            // The filler makes the first chunk end somewhere near the record, or inside it.
            let filler = "f".repeat(CHUNK_SIZE - before_edge);
            let document = json!({
                "filler": [filler, 12345],
                "packages.conda": {"a-1.0-b.conda": record},
            });
            let document = serde_json::to_vec_pretty(&document).unwrap();
            prop_assert_eq!(
                &records_of("a", &document)[0].package_record,
                &serde_json::from_value(record).unwrap()
            );
            let truncated = &document[..document.len() - 1 - before_edge];
            prop_assert!(read_repodata(truncated).is_err());
        }
    }
}
