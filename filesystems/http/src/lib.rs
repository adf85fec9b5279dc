//! Files on web servers, under `http://` and `https://`. They can be read, but not listed.
//!
//! A server that honours `Range` is read in blocks. From one that does not, a file is downloaded
//! once, into a temporary file.

#![forbid(unsafe_code)]

mod address;

use std::sync::{Arc, OnceLock};

use once_cell::sync::OnceCell;
use tenon_abi::{
    Buffer, Entry, FileSystem, Progress, Reader, Registrar, Result, Stat, bail, export_plugin,
    status,
};
use tenon_object_store::net::{
    Attempt, BlockCache, Client, Download, Env, Request, Response, Spool, parse_time, replaced,
};
use tenon_object_store::{Content, Object};

use address::Address;

fn register(registrar: &mut Registrar) -> Result<()> {
    registrar.filesystem(&["http", "https"], Http::default());
    Ok(())
}

export_plugin!(register);

/// The filesystem, configured by `variables` rather than by the environment of the process.
#[doc(hidden)]
pub fn filesystem(variables: &[(&str, &str)]) -> impl FileSystem + use<> {
    Http { env: Some(Env::of(variables)), ..Http::default() }
}

#[derive(Default)]
struct Http {
    env: Option<Env>,
    client: OnceCell<Arc<Client>>,
    cache: Arc<BlockCache>,
    progress: OnceLock<Box<dyn Progress>>,
}

impl Http {
    /// Asks for the first byte of `uri`, which shows what it is and whether ranges work. Signed
    /// addresses often refuse `HEAD`.
    fn probe<T>(
        &self,
        uri: &str,
        read: impl Fn(&Arc<Client>, &Address, Response) -> Attempt<T>,
    ) -> Result<T> {
        let address = Address::new(uri);
        let client = self.client.get_or_try_init(|| {
            let env = self.env.clone().unwrap_or_else(Env::of_process);
            Client::new(&env, None, |_| None).map(Arc::new)
        });
        let outcome = client.and_then(|client| {
            client.retry(|| {
                let response = client.send(get(&address.url).header("range", "bytes=0-0"))?;
                // An empty file has no first byte, and a part of unknown size tells nothing.
                let response = match response.status() {
                    206 if response.content_range().is_some() && !is_gzip(&response) => response,
                    206 | 416 => client.send(get(&address.url))?,
                    _ => response,
                };
                read(client, &address, response.accept()?)
            })
        });
        outcome.map_err(|error| error.context(&address.shown))
    }

    fn content(&self, uri: &str) -> Result<Box<dyn Content>> {
        self.probe(uri, |client, address, response| -> Attempt<Box<dyn Content>> {
            if is_directory(&response) {
                return Err(status!(FailedPrecondition, "is a directory").into());
            }
            let Some((_, size)) = response.content_range().filter(|_| response.status() == 206)
            else {
                return Ok(Box::new(self.spool(address, response)?));
            };
            let (url, version, sender) =
                (address.url.clone(), version_of(&response), client.clone());
            // The address as shown lacks its query, so the cache could confuse two files.
            let cached_as =
                if version.is_empty() { String::new() } else { format!("{version} {url}") };
            let object = Object { size, version: cached_as, ..Object::default() };
            let ask = move |range: &str| {
                let response = sender.send(get(&url).header("range", range))?;
                match response.status() {
                    200 | 206 if version_of(&response) != version => Err(replaced().into()),
                    _ => Ok(response),
                }
            };
            let (client, cache) = (client.clone(), self.cache.clone());
            Ok(Box::new(Download::new(&address.shown, object, client, cache, ask)))
        })
    }

    fn spool(&self, address: &Address, response: Response) -> Attempt<Spool> {
        let (size, is_gzip) = (response.length(), is_gzip(&response));
        let spool = Spool::download(response, &|done| {
            if let (Some(progress), Some(size)) = (self.progress.get(), size) {
                progress.advance(&address.shown, done, size);
            }
        })?;
        Ok(if is_gzip { Spool::unzip(spool.into_buffer()?.bytes())? } else { spool })
    }
}

fn get(url: &str) -> Request<'static> {
    Request::new("GET", url).header("accept-encoding", "identity").following_redirects()
}

/// What changes when the file does.
fn version_of(response: &Response) -> String {
    response.header("etag").or(response.header("last-modified")).unwrap_or_default().to_owned()
}

/// Stores send an object that was uploaded compressed as it is, whatever was asked for.
fn is_gzip(response: &Response) -> bool {
    response.header("content-encoding") == Some("gzip")
}

/// Servers answer for a directory with a page, at an address that ends in a slash.
fn is_directory(response: &Response) -> bool {
    let is_page = response.header("content-type").is_some_and(|kind| kind.starts_with("text/html"));
    is_page && response.final_path().ends_with('/')
}

impl FileSystem for Http {
    fn open(&self, uri: &str) -> Result<Box<dyn Reader>> {
        self.content(uri)?.open()
    }

    fn stat(&self, uri: &str) -> Result<Stat> {
        self.probe(uri, |_, address, response| {
            let modified_nanos = parse_time(response.header("last-modified"));
            let is_dir = is_directory(&response);
            let size = match response.content_range().map(|(_, size)| size).or(response.length()) {
                _ if is_dir => 0,
                Some(size) => size,
                None => self.spool(address, response)?.size()?,
            };
            Ok(Stat { size, modified_nanos, is_dir })
        })
    }

    fn list(&self, uri: &str) -> Result<Vec<Entry>> {
        let shown = Address::new(uri).shown;
        bail!(Unimplemented, "{shown}: a web server's directories cannot be listed; name the files")
    }

    fn is_flat(&self, _: &str) -> Result<bool> {
        Ok(true)
    }

    fn map(&self, uri: &str) -> Result<Buffer> {
        let buffer = self.content(uri)?.map(self.progress.get().map(|watcher| &**watcher));
        buffer.map_err(|error| error.context(Address::new(uri).shown))
    }

    fn watch(&self, progress: Box<dyn Progress>) -> Result<()> {
        // The host passes one watcher, for good.
        self.progress.get_or_init(|| progress);
        Ok(())
    }
}
