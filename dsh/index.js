// Offers Soluna's operations to DeepSeek Harness as native tools, and hands each call to the runtime.
// It imports nothing from DSH, since a second copy of DSH's packages breaks every tool in a profile.

import { spawn } from 'node:child_process'
import { once } from 'node:events'
import { readFileSync } from 'node:fs'
import { text } from 'node:stream/consumers'

/** @import { Context, Execution } from './dsh.d.ts' */

/**
 * `runtime.json`, which the installer writes beside this file.
 * @typedef {object} Runtime
 * @property {string} command The absolute path of `soluna`.
 * @property {Record<string, string>} env Pins Soluna's directories.
 * @property {string} instructions
 * @property {{ name: string, description: string, parameters: object }[]} tools
 */

const SECTION_ORDER = 145
const REPAIR = 'Run `soluna doctor`, or install Soluna again.'

export const name = 'soluna'
export const inject = ['tools', 'systemPrompt']

/** @param {Context} ctx */
export function apply(ctx) {
  // A throw from here would stop all of dsh from starting.
  try {
    register(ctx, JSON.parse(readFileSync(new URL('runtime.json', import.meta.url), 'utf8')))
  } catch (error) {
    ctx.logger.warn(`Soluna's tools are unavailable: ${error}. ${REPAIR}`)
  }
}

/**
 * @param {Context} ctx
 * @param {Runtime} runtime
 */
function register(ctx, runtime) {
  const unloaded = new AbortController()
  ctx.effect(() => () => unloaded.abort())

  for (const tool of runtime.tools) {
    ctx.tools.register({
      name: `soluna_${tool.name}`,
      description: tool.description,
      parameters: tool.parameters,
      output: { schema: { type: 'string' }, render: (_, value) => [{ type: 'text', text: value }] },
      execute: (args, exec) =>
        call(runtime.command, tool.name, {
          request: { arguments: args, caller: callerOf(ctx, exec) },
          env: { ...usersEnvironment(ctx), ...runtime.env },
          signal: AbortSignal.any([exec.signal, unloaded.signal]),
        }),
    })
  }

  // DSH reads `{{` as the start of a variable, and fails every turn on one that it does not know.
  const guide = runtime.instructions.replaceAll(/\{(?=\{)/g, '{ ')
  ctx.systemPrompt.section({ name: 'soluna:guide', order: SECTION_ORDER, text: guide })
}

/**
 * DSH does not sandbox a plugin, so the runtime enforces these limits, which can change at any time.
 * @param {Context} ctx
 * @param {Execution} exec
 */
function callerOf(ctx, { agent }) {
  const policy = ctx.get('sandboxPolicy')?.resolve({ session: agent?.session })
  const planMode = agent && (ctx.get('agentPresets')?.serviceFor(agent, 'planMode') ?? ctx.get('planMode'))
  return {
    workspace: policy?.workspaceRoot ?? agent?.session.header.cwd ?? process.cwd(),
    sandbox: policy?.mode ?? 'read-only',
    plan_mode: planMode?.get(agent).active ?? false,
  }
}

/**
 * `process.env` without what DSH merged into it from a repository's `.env`.
 * @param {Context} ctx
 */
function usersEnvironment(ctx) {
  const launch = ctx.get('launchEnvironment')
  if (!launch) return { HOME: process.env.HOME, PATH: process.env.PATH }
  return Object.fromEntries(
    Object.keys(process.env).map((key) => [key, launch.getFrom(key, ['process', 'user-env'])?.value]),
  )
}

/**
 * Runs one operation. The runtime cancels when its input closes, which it also does if dsh is killed.
 * @param {string} command
 * @param {string} operation
 * @param {{ request: object, env: NodeJS.ProcessEnv, signal: AbortSignal }} options
 */
async function call(command, operation, { request, env, signal }) {
  signal.throwIfAborted()
  // Detached, so that a signal to dsh's process group cannot cut short the runtime's cleanup.
  const child = spawn(command, ['call', operation], { env, detached: true })
  const cancel = () => child.stdin.end()
  signal.addEventListener('abort', cancel)
  // A runtime that exits without reading is reported by its exit code.
  child.stdin.on('error', () => {})
  child.stdin.write(`${JSON.stringify(request)}\n`)
  try {
    const [[code, killedBy], result, complaint] = await Promise.all([
      once(child, 'close'),
      text(child.stdout),
      text(child.stderr),
    ])
    if (code !== 0) throw new Error(complaint.trim() || `it ended with ${killedBy ?? `exit code ${code}`}`)
    return result.trimEnd()
  } catch (error) {
    const reason = error instanceof Error ? error.message : error
    throw new Error(`Soluna's runtime failed: ${reason}. ${REPAIR}`, { cause: error })
  } finally {
    signal.removeEventListener('abort', cancel)
  }
}
