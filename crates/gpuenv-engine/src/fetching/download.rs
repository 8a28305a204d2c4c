//! Downloads conda packages and wheels into the cache: largest first, several at a time.

use std::{
    cmp::Reverse,
    io::{self, Read},
    path::Path,
    thread,
};

use gpuenv_channel::{Client, Location, in_parallel};
use gpuenv_prefix::EarlyLinker;
use gpuenv_pypi::WheelNetwork;
use gpuenv_solve::graph::name_of;
use gpuenv_store::{
    CachedPackage, CachedWheel, DiskError, Download, PackageCache, WheelDownload, WheelFile,
};
use rattler_conda_types::RepoDataRecord;
use rayon::prelude::*;

use super::{limiter::DownloadLimiter, mirrors::Wanted};
use crate::{
    engine::Engine,
    error::Result,
    frontend::{Activity, Event},
    records::download_size,
};

/// One verified package for each record, in their order. Each is linked early as soon as it is in.
pub(crate) fn get_or_download(
    engine: &Engine,
    cache: &PackageCache,
    records: &[RepoDataRecord],
    early_linker: Option<&EarlyLinker>,
) -> Result<Vec<CachedPackage>> {
    let mut packages: Vec<_> = records
        .par_iter()
        .with_max_len(1)
        .map(|record| cache.get(record))
        .collect();
    let mut missing: Vec<_> = (0..records.len())
        .filter(|index| packages[*index].is_none())
        .collect();
    missing.sort_by_key(|index| Reverse(records[*index].package_record.size));
    let queue: Vec<_> = missing.iter().map(|index| &records[*index]).collect();
    let bytes = download_size(queue.iter().copied());
    let client = engine.client()?;
    cache.check_space(bytes)?;

    let downloaded = thread::scope(|scope| {
        if let Some(linker) = early_linker {
            let packages = &packages;
            // If no thread can be had, the transaction links these packages.
            let _ = thread::Builder::new().spawn_scoped(scope, move || {
                for (record, package) in records.iter().zip(packages) {
                    if let Some(package) = package {
                        linker.add(record, package);
                    }
                }
            });
        }
        engine.during(Activity::Downloading { bytes }, || {
            download_all(engine, client, cache, &queue, early_linker)
        })
    })?;
    for (index, package) in missing.into_iter().zip(downloaded) {
        packages[index] = Some(package);
    }
    Ok(packages.into_iter().flatten().collect())
}

fn download_all(
    engine: &Engine,
    client: &Client,
    cache: &PackageCache,
    queue: &[&RepoDataRecord],
    early_linker: Option<&EarlyLinker>,
) -> Result<Vec<CachedPackage>, DiskError> {
    let limiter = DownloadLimiter::new(thread::available_parallelism().map_or(1, usize::from));
    let numbered: Vec<_> = queue.iter().copied().enumerate().collect();
    in_parallel(
        &numbered,
        limiter.threads(),
        |&(position, record), another_failed| {
            limiter.run(position, || {
                engine.emit(Event::DownloadStarted(name_of(record)));
                let listed = &record.package_record;
                let wanted = Wanted {
                    url: &record.url,
                    has_hash: listed.sha256.is_some() || listed.md5.is_some(),
                };
                let package = wanted.fetch_with(client, |location| {
                    let source = Source {
                        engine,
                        location,
                        another_failed,
                    };
                    cache.fetch(record, &source, &engine.prefix_events())
                })?;
                engine.emit(Event::DownloadFinished {
                    file_name: &record.identifier.to_string(),
                    bytes: package.archive_size(),
                });
                if let Some(linker) = early_linker {
                    linker.add(record, &package);
                }
                Ok(package)
            })
        },
    )
}

/// One verified wheel for each file, in their order.
pub(crate) fn get_or_download_wheels(
    engine: &Engine,
    cache: &PackageCache,
    network: &WheelNetwork,
    files: &[&WheelFile],
) -> Result<Vec<CachedWheel>> {
    let mut wheels: Vec<_> = files
        .par_iter()
        .with_max_len(1)
        .map(|file| cache.get_wheel(file))
        .collect();
    let mut missing: Vec<_> = (0..files.len())
        .filter(|index| wheels[*index].is_none())
        .collect();
    missing.sort_by_key(|index| Reverse(files[*index].size));
    let bytes = missing
        .iter()
        .filter_map(|index| files[*index].size)
        .fold(0, u64::saturating_add);
    cache.check_space(bytes)?;

    let limiter = DownloadLimiter::new(thread::available_parallelism().map_or(1, usize::from));
    let queue: Vec<_> = missing
        .iter()
        .map(|index| files[*index])
        .enumerate()
        .collect();
    let download = |&(position, file): &(usize, &WheelFile), another_failed: &dyn Fn() -> bool| {
        limiter.run(position, || {
            engine.emit(Event::DownloadStarted(
                file.file_name.split('-').next().unwrap_or_default(),
            ));
            let (client, url) = network.client_for(&file.url);
            let wanted = Wanted {
                url: &url,
                has_hash: file.sha256.is_some(),
            };
            let wheel = wanted.fetch_with(client, |location| {
                let source = Source {
                    engine,
                    location,
                    another_failed,
                };
                cache.fetch_wheel(file, &source, &engine.prefix_events())
            })?;
            engine.emit(Event::DownloadFinished {
                file_name: &file.file_name,
                bytes: wheel.archive_size(),
            });
            Ok::<_, DiskError>(wheel)
        })
    };
    let downloaded = engine.during(Activity::Downloading { bytes }, || {
        in_parallel(&queue, limiter.threads(), download)
    })?;
    for (index, wheel) in missing.into_iter().zip(downloaded) {
        wheels[index] = Some(wheel);
    }
    Ok(wheels.into_iter().flatten().collect())
}

/// Gives the cache a package's bytes from one location, until any download fails.
struct Source<'a> {
    engine: &'a Engine,
    location: &'a Location<'a>,
    another_failed: &'a dyn Fn() -> bool,
}

impl Source<'_> {
    fn stop_if_another_failed(&self) -> io::Result<()> {
        if (self.another_failed)() {
            return Err(io::Error::other("another download failed"));
        }
        Ok(())
    }

    fn stream(&self, partial: Option<&Path>) -> io::Result<Box<dyn Read + '_>> {
        self.stop_if_another_failed()?;
        let stream = self.location.download(partial).map_err(io::Error::other)?;
        Ok(Box::new(ReportingStream {
            stream,
            source: self,
        }))
    }
}

impl Download for Source<'_> {
    fn open(&self, _: &RepoDataRecord, partial: Option<&Path>) -> io::Result<Box<dyn Read + '_>> {
        self.stream(partial)
    }
}

impl WheelDownload for Source<'_> {
    fn open(&self, _: &WheelFile, partial: Option<&Path>) -> io::Result<Box<dyn Read + '_>> {
        self.stream(partial)
    }
}

struct ReportingStream<'a> {
    stream: Box<dyn Read + Send + 'a>,
    source: &'a Source<'a>,
}

impl Read for ReportingStream<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.source.stop_if_another_failed()?;
        let length = self.stream.read(buffer)?;
        self.source.engine.emit(Event::Progressed(length as u64));
        Ok(length)
    }
}
