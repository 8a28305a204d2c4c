//! Counts the downloads' connections to each host, so that fetching in ranges stays polite.

use std::{
    collections::HashMap,
    sync::{Arc, Condvar, Mutex, MutexGuard, PoisonError},
};

use url::{Origin, Url};

/// While any file is fetched in ranges, its host gets no more connections than this.
pub(crate) const MAX_CONNECTIONS: usize = 8;

#[derive(Default)]
pub(crate) struct Hosts(Mutex<HashMap<Origin, Arc<Host>>>);

#[derive(Default)]
pub(crate) struct Host {
    state: Mutex<State>,
    released: Condvar,
}

#[derive(Default)]
struct State {
    /// One for each file that is being downloaded.
    first_connections: usize,
    extra_connections: usize,
    waiting_files: usize,
    refuses_extra_connections: bool,
}

/// The right to one connection, until this is dropped.
pub(crate) struct Connection {
    host: Arc<Host>,
    is_extra: bool,
}

impl Hosts {
    pub(crate) fn of(&self, url: &Url) -> Arc<Host> {
        let mut hosts = self.0.lock().unwrap_or_else(PoisonError::into_inner);
        // A URL of another scheme than HTTP's has an origin that equals no other.
        let as_http = format!("http://{}", url.authority()).parse::<Url>();
        let origin = as_http.as_ref().unwrap_or(url).origin();
        Arc::clone(hosts.entry(origin).or_default())
    }
}

impl Host {
    /// A file's first connection. It waits only for other files to give an extra one back.
    pub(crate) fn first_connection(self: &Arc<Self>) -> Connection {
        let mut state = self.lock();
        state.waiting_files += 1;
        let must_wait = |state: &mut State| state.extra_connections > 0 && state.is_full();
        let woken = self.released.wait_while(state, must_wait);
        let mut state = woken.unwrap_or_else(PoisonError::into_inner);
        state.waiting_files -= 1;
        state.first_connections += 1;
        self.connection(false)
    }

    /// A further connection for a file, if the host has one to spare.
    pub(crate) fn extra_connection(self: &Arc<Self>) -> Option<Connection> {
        let mut state = self.lock();
        if state.is_full() || state.waiting_files > 0 || state.refuses_extra_connections {
            return None;
        }
        state.extra_connections += 1;
        Some(self.connection(true))
    }

    /// From now on, each file gets one connection.
    pub(crate) fn refuse_extra_connections(&self) {
        self.lock().refuses_extra_connections = true;
    }

    fn connection(self: &Arc<Self>, is_extra: bool) -> Connection {
        Connection {
            host: Arc::clone(self),
            is_extra,
        }
    }

    fn lock(&self) -> MutexGuard<'_, State> {
        self.state.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

impl State {
    fn is_full(&self) -> bool {
        self.first_connections + self.extra_connections >= MAX_CONNECTIONS
    }
}

impl Drop for Connection {
    fn drop(&mut self) {
        let mut state = self.host.lock();
        if self.is_extra {
            state.extra_connections -= 1;
        } else {
            state.first_connections -= 1;
        }
        self.host.released.notify_all();
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn extra_connections_fill_what_the_files_leave() {
        let hosts = Hosts::default();
        let host = hosts.of(&"https://a.test/one".parse().unwrap());
        let files: Vec<_> = (0..5).map(|_| host.first_connection()).collect();
        let same_host = hosts.of(&"https://a.test/two".parse().unwrap());
        let extras = Vec::from_iter(std::iter::from_fn(|| same_host.extra_connection()));
        assert_eq!(extras.len(), 3);

        let other_host = hosts.of(&"https://b.test/".parse().unwrap());
        assert!(other_host.extra_connection().is_some());
        drop(files);
        assert!(host.extra_connection().is_some());
        host.refuse_extra_connections();
        assert!(host.extra_connection().is_none());
    }
}
