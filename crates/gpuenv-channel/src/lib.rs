//! Fetches everything that comes from a conda channel: indexes and package files.
//!
//! A [`Client`] is made from [`NetworkSettings`], and is shared by all threads. Its calls block.
//! It reads `file://`, `http(s)://` and `oci://` URLs, tries mirrors in turn, retries what may
//! succeed later, resumes a download whose connection breaks, and fetches a large file over several
//! connections where that is faster.
//!
//! - [`ChannelNames`] turns what the user calls a channel into its URLs, and a
//!   [`ChannelFilter`] says whether it may be used.
//! - [`Client::adopt`] takes the credentials out of a URL. The rest of gpuenv holds only the
//!   public URL, and the client puts the credentials back when it makes a request.
//! - A [`Query`] names the channels and the platform. [`Query::open`] gives their [`Indexes`], from
//!   the [`IndexCache`] while that is fresh.
//! - [`Indexes::catalog`] gathers the records that a request can reach, for the solver.
//! - [`Client::try_locations`] offers a package's mirrors one by one, [`Location::download`] streams
//!   the file from one, and [`in_parallel`] runs several such jobs.
//!
//! [`Client::exchange`] sends other kinds of request with the same settings.
//!
//! Requests and cache decisions are logged with `tracing` at the debug level. Every URL in a log
//! goes through [`redact`] or [`public_url`] first.

mod cache;
mod client;
mod contents;
mod credentials;
mod error;
mod exchange;
mod fetched;
mod filter;
mod hosts;
mod http_client;
mod indexes;
mod location;
mod names;
mod pace;
mod page;
mod proxies;
mod ranges;
mod repodata;
mod retry;
mod settings;
mod shards;
mod stream;
mod subdir;
mod transport;
mod workers;

pub use cache::IndexCache;
pub use client::Client;
pub use credentials::{public_url, redact};
pub use error::{Blame, ChannelError};
pub use exchange::{Body, Exchange, Reply};
pub use filter::{ChannelFilter, Refusal};
pub use indexes::{Indexes, Query};
pub use location::Location;
pub use names::{ChannelNameError, ChannelNames};
pub use page::Page;
pub use settings::{NetworkSettings, Verify};
pub use workers::in_parallel;
