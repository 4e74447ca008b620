from candidscan.cli import app

app(prog_name="candidscan")
