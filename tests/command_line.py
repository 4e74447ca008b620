"""The command line, run in this process."""

import json

from typer.testing import CliRunner

from candidscan.cli import app


def run(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def json_lines(result):
    return [json.loads(line) for line in result.stdout.splitlines()]
