import sys

from battleship.clients import BattleshipError

try:
    from battleship.benchmarks.command import app

    app(prog_name="battleship benchmark")
except ModuleNotFoundError as error:
    sys.exit(f"{error}. Benchmarks need the [benchmark] extra of battleship-em.")
except BattleshipError as error:
    sys.exit(str(error))
