//! A scripted Responses API: the only part of a test that is not the real thing.
//!
//! A conversation is one Codex thread: a commander, a worker or a sub-agent. Its first request
//! picks a script by role and packet, and every request then plays that script's next [`Step`].

mod gate;
mod request;
pub mod steps;
pub mod strict;
mod wire;

use std::collections::{HashMap, VecDeque};
use std::sync::{Arc, Mutex};

pub use gate::Gate;
pub use request::{Request, Role};
pub(crate) use request::{items, text_of};
pub use steps::Step;

use crate::http::{Response, Server};
use steps::Action;
use wire::{Envelope, Reply};

pub struct Model {
    server: Server,
    state: Arc<Mutex<State>>,
}

type Improvise = dyn Fn(&Request) -> Vec<Step> + Send;

#[derive(Default)]
struct State {
    scripts: HashMap<(Role, Option<String>), Scripts>,
    improvise: Option<Box<Improvise>>,
    /// The steps that each thread has yet to play.
    conversations: HashMap<String, VecDeque<Step>>,
    requests: Vec<Request>,
}

/// What the first, second, … conversation of one kind does.
#[derive(Default)]
struct Scripts {
    queue: Vec<Vec<Step>>,
    played: usize,
}

impl Model {
    pub fn start() -> Self {
        let state = Arc::<Mutex<State>>::default();
        let shared = state.clone();
        let server = Server::start(move |path, body| {
            if path.ends_with("/responses") { respond(&shared, Request::parse(body)) } else { Response::not_found() }
        });
        Self { server, state }
    }

    pub fn url(&self) -> String {
        self.server.url()
    }

    /// Queues what the next fresh conversation in `role` does. The last one queued repeats.
    pub fn on(&self, role: Role, steps: impl IntoIterator<Item = Step>) -> &Self {
        self.queue(role, None, steps)
    }

    /// Like [`on`](Self::on) for one packet, and preferred to it.
    pub fn on_packet(&self, role: Role, packet: &str, steps: impl IntoIterator<Item = Step>) -> &Self {
        self.queue(role, Some(packet.to_owned()), steps)
    }

    /// Scripts, from its first request, each conversation for which nothing was queued.
    pub fn otherwise(&self, script: impl Fn(&Request) -> Vec<Step> + Send + 'static) -> &Self {
        self.state.lock().unwrap().improvise = Some(Box::new(script));
        self
    }

    /// Forgets all scripts and requests, for a test's second act.
    pub fn reset(&self) -> &Self {
        *self.state.lock().unwrap() = State::default();
        self
    }

    /// Every request so far, in order of arrival.
    pub fn requests(&self) -> Vec<Request> {
        self.state.lock().unwrap().requests.clone()
    }

    pub fn requests_of(&self, role: Role) -> Vec<Request> {
        let mut requests = self.requests();
        requests.retain(|request| request.role == role);
        requests
    }

    /// The first request of each conversation.
    pub fn conversations(&self) -> Vec<Request> {
        let mut requests = self.requests();
        requests.retain(|request| request.opens_conversation);
        requests
    }

    /// The role of each conversation, in the order they began.
    pub fn roles(&self) -> Vec<Role> {
        self.conversations().iter().map(|first| first.role).collect()
    }

    fn queue(&self, role: Role, packet: Option<String>, steps: impl IntoIterator<Item = Step>) -> &Self {
        let mut state = self.state.lock().unwrap();
        let scripts = state.scripts.entry((role, packet)).or_default();
        scripts.played = scripts.played.min(scripts.queue.len());
        scripts.queue.push(steps.into_iter().collect());
        self
    }
}

impl State {
    fn record(&mut self, request: &mut Request) {
        request.number = self.requests.len();
        request.opens_conversation = !self.conversations.contains_key(&request.thread);
        if request.opens_conversation {
            let script = self.script_for(request);
            self.conversations.insert(request.thread.clone(), script.into());
        }
        self.requests.push(request.clone());
    }

    fn script_for(&mut self, request: &Request) -> Vec<Step> {
        for packet in [request.packet.clone(), None] {
            if let Some(Scripts { queue, played }) = self.scripts.get_mut(&(request.role, packet)) {
                let script = queue[(*played).min(queue.len() - 1)].clone();
                *played += 1;
                return script;
            }
        }
        self.improvise.as_ref().map_or_else(Vec::new, |script| script(request))
    }

    fn steps_of(&mut self, request: &Request) -> &mut VecDeque<Step> {
        self.conversations.entry(request.thread.clone()).or_default()
    }
}

fn respond(state: &Mutex<State>, mut request: Request) -> Response {
    state.lock().unwrap().record(&mut request);
    let mut envelope = Envelope::new(request.number);
    let reply = refuse_schema(&request)
        .or_else(|| wire::poll(request.tool_output()))
        .unwrap_or_else(|| play(state, &request, &mut envelope));
    envelope.seal(reply)
}

fn refuse_schema(request: &Request) -> Option<Reply> {
    let problems = strict::problems(request.schema()?);
    let message = format!("Invalid schema for response_format: {}", problems.join("; "));
    (!problems.is_empty()).then(|| Reply::bad_request(&message))
}

/// Plays steps up to the first that answers. No lock is held during one, since it may block.
fn play(state: &Mutex<State>, request: &Request, envelope: &mut Envelope) -> Reply {
    let put_back = |step| state.lock().unwrap().steps_of(request).push_front(step);
    loop {
        let (next, was_last) = {
            let mut state = state.lock().unwrap();
            let steps = state.steps_of(request);
            (steps.pop_front(), steps.is_empty())
        };
        let Some(step) = next else {
            let Request { role, packet, .. } = request;
            return Reply::bad_request(&format!("no step is scripted for {role:?} {packet:?}"));
        };
        match step.0.clone() {
            Action::Reply(reply) => {
                // Codex retries a fault, and a script that ends in one means it to last.
                if was_last && reply.is_fault() {
                    put_back(step);
                }
                return reply;
            }
            Action::Header(name, value) => envelope.headers.push((name, value)),
            Action::Usage(usage) => envelope.usage = usage,
            Action::Expand(expand) => expand(request).into_iter().rev().for_each(put_back),
        }
    }
}
