use std::sync::Arc;
use std::time::Duration;

use percent_encoding::{AsciiSet, NON_ALPHANUMERIC, utf8_percent_encode};
use tenon_abi::Result;
use ureq::tls::{Certificate, TlsConfig};
use ureq::{Agent, AsSendBody, Body, http};

use super::retry::retry;
use super::transport::transport_failure;
use super::{Attempt, Env, Explain, Response};

/// No request lasts longer, however steadily its bytes trickle.
const REQUEST_LIMIT: Duration = Duration::from_secs(3600);
/// How long a server may work in silence on a copy, or on joining an upload.
const SLOW_ANSWER: Duration = Duration::from_secs(120);
/// A server takes longer to answer a large upload: the usual wait again for each so many bytes.
const BODY_PER_WAIT: f64 = (16 << 20) as f64;
/// How long a metadata server has to show that it exists.
const PROBE_LIMIT: Duration = Duration::from_millis(1200);

/// Percent-encodes `text` for use as one path segment or one query value.
pub fn escape(text: &str) -> String {
    const RESERVED: &AsciiSet =
        &NON_ALPHANUMERIC.remove(b'-').remove(b'.').remove(b'_').remove(b'~');
    utf8_percent_encode(text, RESERVED).to_string()
}

/// Encodes `pairs` as a query string or a form.
pub fn form(pairs: &[(&str, &str)]) -> String {
    let pairs = pairs.iter().map(|(name, value)| format!("{name}={}", escape(value)));
    pairs.collect::<Vec<_>>().join("&")
}

/// An endpoint as a user gave it, with `scheme` if it has none, and with no slash at the end.
pub fn with_scheme(endpoint: &str, scheme: &str) -> String {
    let endpoint = endpoint.trim_end_matches('/');
    if endpoint.contains("://") { endpoint.to_owned() } else { format!("{scheme}://{endpoint}") }
}

#[derive(Clone, Copy)]
enum Manner {
    Plain,
    Redirected,
    Slow,
    Probe,
}

/// One HTTP request. Redirects are not followed unless asked for.
#[derive(Clone)]
pub struct Request<'a> {
    method: &'a str,
    url: String,
    headers: Vec<(String, String)>,
    body: &'a [u8],
    secrets: Vec<String>,
    manner: Manner,
}

impl<'a> Request<'a> {
    /// A request with no headers and no body.
    pub fn new(method: &'a str, url: impl Into<String>) -> Self {
        let (headers, secrets) = (Vec::new(), Vec::new());
        Self { method, url: url.into(), headers, body: &[], secrets, manner: Manner::Plain }
    }

    /// Adds a header.
    pub fn header(mut self, name: &str, value: impl Into<String>) -> Self {
        self.headers.push((name.to_owned(), value.into()));
        self
    }

    /// Adds several headers.
    pub fn headers(
        mut self,
        headers: impl IntoIterator<Item = (impl Into<String>, impl Into<String>)>,
    ) -> Self {
        self.headers.extend(headers.into_iter().map(|(name, value)| (name.into(), value.into())));
        self
    }

    /// Adds `token` as the bearer of the request.
    pub fn bearer(self, token: &str) -> Self {
        self.header("authorization", format!("Bearer {token}")).hiding(token)
    }

    /// Keeps `secret` out of error messages, should the server echo it.
    pub fn hiding(mut self, secret: &str) -> Self {
        self.secrets.extend((!secret.is_empty()).then(|| secret.to_owned()));
        self
    }

    /// Sets the body.
    pub fn body(self, body: &'a [u8]) -> Self {
        Self { body, ..self }
    }

    /// Follows redirects, without the `Authorization` header, and never from HTTPS to HTTP.
    pub fn following_redirects(self) -> Self {
        Self { manner: Manner::Redirected, ..self }
    }

    /// Allows the server two minutes of silence.
    pub fn slow(self) -> Self {
        Self { manner: Manner::Slow, ..self }
    }

    /// For a metadata server that may not exist: goes round any proxy and gives up in about a second.
    pub fn probing(self) -> Self {
        Self { manner: Manner::Probe, ..self }
    }
}

/// A blocking HTTP client with timeouts and retries.
pub struct Client {
    agent: Agent,
    silence: Duration,
    deadline: Duration,
    explain: Explain,
}

impl Client {
    /// A client configured by `TENON_FS_TIMEOUT_SECS` and `TENON_FS_RETRY_SECS`. It trusts the
    /// certificates in the PEM file `roots`, or else the system's.
    pub fn new(env: &Env, roots: Option<&str>, explain: Explain) -> Result<Self> {
        let seconds = |count: u32| Duration::from_secs(count.into());
        let silence = seconds(env.number("TENON_FS_TIMEOUT_SECS", 10)?.max(1));
        let deadline = seconds(env.number("TENON_FS_RETRY_SECS", 45)?);
        let roots = match roots {
            Some(path) => rustls_native_certs::load_certs_from_paths(Some(path.as_ref()), None),
            None => rustls_native_certs::load_native_certs(),
        };
        let roots = roots.certs.iter().map(|root| Certificate::from_der(root).to_owned());
        // It is deprecated for lacking post-quantum key exchange, which needs a far larger build.
        #[allow(deprecated)]
        let provider = Arc::new(rustls::crypto::ring::default_provider());
        let tls = TlsConfig::builder().unversioned_rustls_crypto_provider(provider);
        let config = Agent::config_builder()
            .tls_config(tls.root_certs(roots.into()).build())
            .user_agent(concat!("tenon/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .max_idle_connections(32)
            .max_idle_connections_per_host(16)
            .timeout_global(Some(REQUEST_LIMIT))
            .timeout_resolve(Some(silence))
            .timeout_connect(Some(silence))
            .timeout_per_read(Some(silence))
            .timeout_per_write(Some(silence));
        Ok(Self { agent: config.build().into(), silence, deadline, explain })
    }

    /// Repeats `attempt` while it fails transiently, with backoff and jitter, within the deadline.
    pub fn retry<T>(&self, mut attempt: impl FnMut() -> Attempt<T>) -> Result<T> {
        retry(self.deadline, &mut attempt)
    }

    /// Sends `request` once. A response of any status is a success here.
    pub fn send(&self, request: Request) -> Attempt<Response> {
        let response = match request.method {
            "POST" | "PUT" => self.exchange(&request, request.body),
            _ => self.exchange(&request, ()),
        };
        Ok(Response::new(response.map_err(transport_failure)?, request.secrets, self.explain))
    }

    fn exchange(
        &self,
        request: &Request,
        body: impl AsSendBody,
    ) -> std::result::Result<http::Response<Body>, ureq::Error> {
        let mut builder = http::Request::builder().method(request.method).uri(&request.url);
        for (name, value) in &request.headers {
            builder = builder.header(name, value);
        }
        let message = builder.body(body)?;
        let secure = message.uri().scheme() == Some(&http::uri::Scheme::HTTPS);
        let config = self.agent.configure_request(message);
        let config = match request.manner {
            Manner::Plain => {
                let shares = 1.0 + request.body.len() as f64 / BODY_PER_WAIT;
                config.timeout_per_read(Some(self.silence.mul_f64(shares)))
            }
            Manner::Redirected => config.max_redirects(10).https_only(secure),
            Manner::Slow => config.timeout_per_read(Some(self.silence.max(SLOW_ANSWER))),
            Manner::Probe => config.proxy(None).timeout_global(Some(PROBE_LIMIT)),
        };
        self.agent.run(config.build())
    }
}
