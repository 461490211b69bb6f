"""Runs the TypeScript client's tests against the test server. See `make test-typescript`."""

import os
import subprocess


def test_the_typescript_client(address, pytestconfig):
    subprocess.run(
        ["npm", "test"],
        cwd=pytestconfig.rootpath / "clients/typescript",
        env=os.environ | {"BATTLESHIP_SERVER": address},
        check=True,
        timeout=120,
    )
