// The part of DeepSeek Harness's plugin interface that the bundle uses.

export interface Context {
  tools: { register(tool: Tool): void }
  systemPrompt: { section(section: { name: string; order: number; text: string }): void }
  logger: { warn(message: string): void }
  effect(setUp: () => () => void): void
  get<Name extends keyof OptionalServices>(name: Name): OptionalServices[Name] | undefined
}

export interface Execution {
  agent?: Agent
  signal: AbortSignal
}

interface Tool {
  name: string
  description: string
  parameters: object
  output: { schema: object; render(args: unknown, value: string): { type: 'text'; text: string }[] }
  execute(args: unknown, exec: Execution): Promise<string>
}

interface OptionalServices {
  agentPresets: { serviceFor(agent: Agent, name: 'planMode'): PlanMode | undefined }
  launchEnvironment: { getFrom(name: string, sources: Source[]): { value: string } | undefined }
  planMode: PlanMode
  sandboxPolicy: { resolve(request: { session?: Session }): { mode: string; workspaceRoot: string } }
}

interface Agent {
  session: Session
}

interface Session {
  header: { cwd?: string }
}

interface PlanMode {
  get(agent?: Agent): { active: boolean }
}

type Source = 'process' | 'project-env' | 'user-env'
