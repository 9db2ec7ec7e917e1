import assert from 'node:assert/strict'
import test from 'node:test'

import { median } from './median.mjs'

test('numbers are ordered by value', () => assert.equal(median([10, 9, 100]), 10))

test('an even count averages the middle two', () => assert.equal(median([4, 1, 3, 2]), 2.5))
