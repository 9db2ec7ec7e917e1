//! Just enough of HTTP to stand in for a model's API and to call dsh's, on loopback only.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::{Ipv4Addr, SocketAddr, TcpListener, TcpStream};
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};
use std::thread;

use serde_json::Value;

/// Serves each request on its own thread, so a handler may block. Dropping it stops it.
pub struct Server {
    address: SocketAddr,
    stopped: Arc<AtomicBool>,
}

pub struct Response {
    pub status: u16,
    pub headers: Vec<(String, String)>,
    pub body: Vec<u8>,
}

impl Response {
    pub fn new(status: u16, content_type: &str, body: impl Into<Vec<u8>>) -> Self {
        let headers = vec![("content-type".into(), content_type.into())];
        Self { status, headers, body: body.into() }
    }

    pub fn not_found() -> Self {
        Self::new(404, "application/json", "{}")
    }
}

impl Server {
    /// Starts on a free port. The handler is given each request's path and body.
    pub fn start(handler: impl Fn(&str, &[u8]) -> Response + Send + Sync + 'static) -> Self {
        let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0)).unwrap();
        let address = listener.local_addr().unwrap();
        let stopped = Arc::new(AtomicBool::new(false));
        let server = Self { address, stopped: stopped.clone() };
        let handler = Arc::new(handler);
        thread::spawn(move || {
            let connections = listener.incoming().flatten();
            for stream in connections.take_while(|_| !stopped.load(Ordering::SeqCst)) {
                let handler = handler.clone();
                // An error here is a client that was killed, which tests do on purpose.
                thread::spawn(move || serve(&stream, &*handler).ok());
            }
        });
        server
    }

    /// `http://127.0.0.1:PORT`
    pub fn url(&self) -> String {
        format!("http://{}", self.address)
    }
}

impl Drop for Server {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        // Wakes the thread that is waiting in `accept`.
        let _ = TcpStream::connect(self.address);
    }
}

fn serve(mut stream: &TcpStream, handler: &impl Fn(&str, &[u8]) -> Response) -> io::Result<()> {
    let (path, body) = read_request(stream)?;
    let Response { status, headers, body } = handler(&path, &body);
    let mut reply = Vec::new();
    write!(reply, "HTTP/1.1 {status} \r\nconnection: close\r\n")?;
    for (name, value) in headers {
        write!(reply, "{name}: {value}\r\n")?;
    }
    write!(reply, "content-length: {}\r\n\r\n", body.len())?;
    reply.extend(body);
    stream.write_all(&reply)
}

fn read_request(stream: &TcpStream) -> io::Result<(String, Vec<u8>)> {
    let mut reader = BufReader::new(stream);
    let head = reader.by_ref().lines();
    let head: Vec<String> = head.map_while(Result::ok).take_while(|line| !line.is_empty()).collect();
    let path = head.first().and_then(|line| line.split(' ').nth(1));
    let path = path.ok_or(io::ErrorKind::UnexpectedEof)?;
    let length = head
        .iter()
        .filter_map(|line| line.split_once(':'))
        .find(|(name, _)| name.eq_ignore_ascii_case("content-length"))
        .and_then(|(_, value)| value.trim().parse().ok());
    let mut body = vec![0; length.unwrap_or(0)];
    reader.read_exact(&mut body)?;
    Ok((path.to_owned(), body))
}

/// Sends JSON to a server on loopback and returns the JSON of its reply.
pub fn post(port: u16, path: &str, body: &Value) -> Value {
    let mut stream = TcpStream::connect((Ipv4Addr::LOCALHOST, port)).unwrap();
    let body = body.to_string();
    // HTTP/1.0, so that the reply is not chunked and ends with the connection.
    let head = format!("POST {path} HTTP/1.0\r\nhost: 127.0.0.1:{port}\r\ncontent-type: application/json");
    write!(stream, "{head}\r\ncontent-length: {}\r\n\r\n{body}", body.len()).unwrap();
    let reply = io::read_to_string(stream).unwrap();
    let json = reply.split_once("\r\n\r\n").and_then(|(_, body)| serde_json::from_str(body).ok());
    json.unwrap_or_else(|| panic!("{path} gave no JSON: {reply}"))
}
