import re
from pathlib import Path

import tvm_vision_ops as tvo


def test_the_first_example_prints_what_it_says(capsys):
    readme = (Path(__file__).parents[2] / "README.md").read_text()
    example = re.search(r"```python\n(.*?)```", readme, re.DOTALL)[1]
    try:
        exec(example, {})
    finally:
        tvo.disable()
    assert f"# {capsys.readouterr().out}" in example
