from battleship.benchmarks.speed.command import app

app(prog_name="python -m battleship.benchmarks.speed")
