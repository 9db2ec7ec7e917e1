"""Prints the private directory and the card of the task on stdin, sharing no code with Soluna."""
import hashlib
import json
import os
import shlex
import sys
import unicodedata


def canonical(text):
    return unicodedata.normalize("NFC", text.replace("\r\n", "\n").replace("\r", "\n"))


def prefix(data):
    return hashlib.sha256(data).hexdigest()[:16]


task = json.loads(sys.stdin.buffer.read())
fields = {
    "schema_version": 1,
    "outcome": canonical(task["goal"]),
    "done_when": [canonical(line) for line in task["acceptance_criteria"]],
    "boundaries": [canonical(line) for line in task.get("constraints", [])],
    "checks": [canonical(shlex.join(check["argv"])) for check in task["checks"]],
}
card = (json.dumps(fields, ensure_ascii=False, separators=(",", ":")) + "\n").encode()
key = f"{prefix(os.path.realpath('.').encode())}-{prefix(card)}"
directory = f"{os.path.realpath('/tmp')}/astral-orchestrator-measured-{os.geteuid()}/{key}"
sys.stdout.buffer.write(directory.encode() + b"\n" + card)
