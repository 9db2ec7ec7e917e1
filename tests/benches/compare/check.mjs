// Passes if the file named by the first argument begins with the answer.

import { readFileSync } from 'node:fs'

process.exitCode = readFileSync(process.argv[2], 'utf8').startsWith('42') ? 0 : 1
