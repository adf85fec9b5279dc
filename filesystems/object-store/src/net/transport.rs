use std::io::ErrorKind;

use tenon_abi::{Code, Status};

use super::Failure;

/// Describes a failure below HTTP. URLs are left out, since some are secrets.
pub(super) fn transport_failure(error: ureq::Error) -> Failure {
    use ureq::{Error, Timeout};
    let unavailable = |message: String| Status::new(Code::Unavailable, message);
    let refused = |message: &str| Status::new(Code::InvalidArgument, message).into();
    match error {
        Error::HostNotFound | Error::ConnectionFailed | Error::ConnectProxyFailed(_) => {
            Failure::Unreachable(unavailable(format!("cannot reach the server: {error}")))
        }
        Error::Timeout(Timeout::Resolve | Timeout::Connect) => {
            Failure::Unreachable(unavailable("cannot reach the server: timed out".into()))
        }
        Error::Timeout(_) => {
            let message = "the server stopped answering; TENON_FS_TIMEOUT_SECS sets the wait";
            Failure::transient(Status::new(Code::DeadlineExceeded, message))
        }
        Error::Io(error) if is_untrusted(&error) => {
            let message = format!("{error}; SSL_CERT_FILE names the certificates to trust");
            Status::new(Code::Unauthenticated, message).into()
        }
        Error::Io(error) => match error.kind() {
            ErrorKind::ConnectionReset
            | ErrorKind::ConnectionAborted
            | ErrorKind::BrokenPipe
            | ErrorKind::UnexpectedEof
            | ErrorKind::Interrupted
            | ErrorKind::TimedOut => {
                Failure::transient(unavailable(format!("the connection broke: {error}")))
            }
            _ => Failure::Unreachable(unavailable(format!("cannot reach the server: {error}"))),
        },
        Error::Http(_) | Error::BadUri(_) => refused("the address or a header is not valid HTTP"),
        Error::RequireHttpsOnly(_) => refused("the server redirects from HTTPS to plain HTTP"),
        Error::TooManyRedirects | Error::RedirectFailed => refused("the redirects lead nowhere"),
        error => Failure::transient(unavailable(format!("the exchange failed: {error}"))),
    }
}

fn is_untrusted(error: &std::io::Error) -> bool {
    let cause = error.get_ref().and_then(|cause| cause.downcast_ref());
    matches!(cause, Some(rustls::Error::InvalidCertificate(_)))
}
