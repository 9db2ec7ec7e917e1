//! The MCP server. Stdout carries only the protocol, and only this module knows the protocol.

use std::borrow::Cow;
use std::io;
use std::path::PathBuf;

use rmcp::model::{
    CallToolRequestParams, CallToolResponse, CallToolResult, ContentBlock, Implementation, JsonObject, ListToolsResult,
    PaginatedRequestParams, ProtocolVersion, ServerCapabilities, ServerConfig, Tool, ToolAnnotations,
};
use rmcp::service::RequestContext;
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt};
use serde_json::Value;
use tokio::sync::watch;

use crate::caller::Caller;
use crate::cancel::Cancel;
use crate::codex::sandbox::Permit;
use crate::domain::settings::Access;
use crate::env::Env;
use crate::service::Service;
use crate::tools::{self, Catalog, Operation};

/// Announcing this makes Codex send its session's sandbox with each call.
const SANDBOX_STATE: &str = "codex/sandbox-state-meta";

struct Server {
    env: Env,
    directory: PathBuf,
    catalog: Catalog,
    closing: watch::Receiver<bool>,
}

/// Serves until stdin closes or `shutdown` is requested. Either cancels every call, and waits for it.
pub fn serve(env: Env, shutdown: Cancel) -> io::Result<()> {
    let (close, closing) = watch::channel(false);
    let server = Server { env, directory: std::env::current_dir()?, catalog: tools::catalog(), closing };
    let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build()?;
    runtime.block_on(async {
        // The library would let calls run on for seconds after the host is gone, so we watch stdin ourselves.
        let (input, mut relay) = tokio::io::duplex(64 * 1024);
        let relay = async {
            let mut stdin = tokio::io::stdin();
            tokio::select! {
                _ = tokio::io::copy(&mut stdin, &mut relay) => {}
                _ = tokio::task::spawn_blocking(move || shutdown.block()) => {}
            }
            close.send_replace(true);
            drop(relay);
        };
        let serve = async {
            if let Ok(running) = server.serve((input, tokio::io::stdout())).await {
                let _ = running.waiting().await;
            }
        };
        tokio::join!(relay, serve);
        close.closed().await;
    });
    runtime.shutdown_background();
    Ok(())
}

impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        let mut capabilities = ServerCapabilities::builder().enable_tools().build();
        capabilities.experimental = Some([(SANDBOX_STATE.to_owned(), JsonObject::new())].into());
        let soluna = Implementation::new("soluna", env!("CARGO_PKG_VERSION"));
        ServerConfig::new(capabilities).with_server_info(soluna).with_instructions(&self.catalog.instructions)
    }

    /// Codex's sandbox state is known to arrive only on a session that began with `initialize`.
    fn supported_protocol_versions(&self) -> Cow<'static, [ProtocolVersion]> {
        ProtocolVersion::known_up_to(&ProtocolVersion::LATEST_WITH_INITIALIZE).into()
    }

    async fn list_tools(
        &self,
        _: Option<PaginatedRequestParams>,
        _: RequestContext<RoleServer>,
    ) -> Result<ListToolsResult, ErrorData> {
        let tools = self.catalog.tools.iter().map(|tool| {
            let parameters = tool.parameters.as_object().cloned().unwrap_or_default();
            Tool::new(tool.name.to_string(), tool.description.clone(), parameters)
                .annotate(ToolAnnotations::new().read_only(tool.name.only_reads()))
        });
        Ok(ListToolsResult::with_all_items(tools.collect()))
    }

    async fn call_tool(
        &self,
        request: CallToolRequestParams,
        context: RequestContext<RoleServer>,
    ) -> Result<CallToolResponse, ErrorData> {
        let operation: Operation = request
            .name
            .parse()
            .map_err(|_| ErrorData::invalid_params(format!("no tool is named `{}`", request.name), None))?;
        let cancel = Cancel::default();
        let service = Service::new(self.env.clone(), self.caller(&serde_json::json!(context.meta)), cancel.clone());
        let arguments = Value::Object(request.arguments.unwrap_or_default());
        // The server does not exit while a receiver lives, so this one goes with the work.
        let (mut closing, working) = (self.closing.clone(), self.closing.clone());
        let mut call = tokio::task::spawn_blocking(move || {
            let _working = working;
            service.map_or_else(tools::refusal, |service| operation.call(&service, arguments))
        });
        let stopped = async {
            tokio::select! {
                () = context.ct.cancelled() => {}
                _ = closing.wait_for(|&closing| closing) => {}
            }
        };
        let text = tokio::select! {
            text = &mut call => text,
            () = stopped => {
                cancel.request();
                call.await
            }
        };
        let text = text.map_err(|error| ErrorData::internal_error(error.to_string(), None))?;
        Ok(CallToolResult::success(vec![ContentBlock::text(text)]).into())
    }
}

impl Server {
    /// A client that does not state its sandbox may write where it started the server.
    fn caller(&self, meta: &Value) -> Caller {
        let state = &meta[SANDBOX_STATE];
        let mut caller =
            Caller::model(path_in(&state["sandboxCwd"]).unwrap_or(self.directory.clone()), Access::WorkspaceWrite);
        caller.model = meta["x-codex-turn-metadata"]["model"].as_str().map(String::from);
        caller.codex = path_in(&meta["codex/sandbox-launcher"]["codexExecutable"]);
        if state.is_null() {
            return caller;
        }
        let profile = &state["permissionProfile"];
        let unmanaged = profile["type"] == "disabled" || profile["type"] == "external";
        caller.network = profile["type"] == "disabled" || profile["network"] == "enabled";
        caller.paths.clear();
        for entry in profile["file_system"]["entries"].as_array().into_iter().flatten() {
            let permit = match entry["access"].as_str() {
                Some("write") => Permit::Write,
                Some("read") => Permit::Read,
                _ => Permit::Deny,
            };
            let (path, special) = (&entry["path"], &entry["path"]["value"]);
            caller
                .denied_patterns
                .extend(path["pattern"].as_str().filter(|_| permit == Permit::Deny).map(String::from));
            let path = match special["kind"].as_str() {
                None => path_in(&path["path"]),
                Some("root") => Some("/".into()),
                Some("slash_tmp") => Some("/tmp".into()),
                Some("tmpdir") => self.env.path("TMPDIR"),
                Some("project_roots") => Some(caller.directory.join(special["subpath"].as_str().unwrap_or_default())),
                Some(_) => None,
            };
            caller.paths.extend(path.map(|path| (path, permit)));
        }
        if unmanaged || profile["file_system"]["type"] == "unrestricted" {
            caller.access = Access::DangerFullAccess;
        } else if !caller.paths.iter().any(|(_, permit)| *permit == Permit::Write) {
            caller.access = Access::ReadOnly;
        }
        caller
    }
}

/// An absolute path, or a `file:` URL.
fn path_in(value: &Value) -> Option<PathBuf> {
    let text = value.as_str()?;
    if text.starts_with('/') { Some(text.into()) } else { url::Url::parse(text).ok()?.to_file_path().ok() }
}
