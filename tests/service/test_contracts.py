import shutil
import subprocess
import sys
from pathlib import Path

PROTO = Path(__file__).parents[2] / "proto"


def test_the_baseline_catches_a_change_that_would_break_clients(tmp_path):
    shutil.copytree(PROTO, tmp_path / "proto")
    labels = tmp_path / "proto/battleship/v1/labels.proto"
    labels.write_text(labels.read_text().replace("string labeler = 1;", "int32 labeler = 1;"))
    buf = Path(sys.executable).with_name("buf")
    command = [buf, "breaking", "proto", "--against", "proto/baseline.binpb"]
    result = subprocess.run(command, cwd=tmp_path, capture_output=True, text=True)
    assert result.returncode == 100
    assert '"labeler" on message "Vote" changed type' in result.stdout
