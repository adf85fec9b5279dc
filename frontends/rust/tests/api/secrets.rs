//! Errors keep a web address's password and signature to themselves.

use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;

use tenon::Tensor;
use tenon::eager::{Context, ContextOptions, Variable};
use tenon::train::{restore_checkpoint, save_checkpoint};

/// The address of a server whose every file is junk, except that it lacks those under `absent`.
fn junk_server() -> String {
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap().to_string();
    std::thread::spawn(move || {
        for mut stream in listener.incoming().flatten() {
            let lines = BufReader::new(&stream).lines().map_while(Result::ok);
            let request = String::from_iter(lines.take_while(|line| !line.is_empty()));
            let status = if request.contains("absent") { "404 Not Found" } else { "200 OK" };
            let reply =
                format!("HTTP/1.1 {status}\r\nContent-Length: 4\r\nConnection: close\r\n\r\njunk");
            let _ = stream.write_all(reply.as_bytes());
        }
    });
    address
}

#[test]
fn no_error_shows_a_password_or_a_query() {
    let (address, x) = (junk_server(), Tensor::scalar(1f32));
    let context = Context::new(tenon::runtime().unwrap(), &ContextOptions::default()).unwrap();
    let variables = [Variable::new("v", &context.constant(x.clone())).unwrap()];
    let [junk, absent] =
        ["junk.pb", "absent"].map(|name| format!("http://me:hush@{address}/{name}?sig=hush"));
    let errors = [
        tenon::load(&junk).unwrap_err(),
        tenon::load(&absent).unwrap_err(),
        tenon::read_npy(&junk).unwrap_err(),
        tenon::write_npy(&junk, &x).unwrap_err(),
        save_checkpoint(&junk, &variables).unwrap_err(),
        restore_checkpoint(&junk, &variables).unwrap_err(),
    ];
    for error in &errors {
        assert!(!error.message().contains("hush"), "{error}");
    }
    assert!(errors[0].message().contains(&format!("http://{address}/junk.pb")), "{}", errors[0]);
}
