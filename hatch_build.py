"""With HATCH_BUILD_HOOKS_ENABLE=1, the modules that every search runs through are compiled.

These modules must allow for three things that mypyc does. It checks types as the code runs, so a
variable keeps to one. It turns generator expressions into lists, so `map` is used where laziness
matters. And its classes have no keywords or `__dict__`, so Structs and errors live elsewhere.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

COMPILED = {
    "api": "access admission audit base_urls body messages",
    "api/protocols": "serper serper_fields",
    "bounds": "budget documents turns",
    "history": "entry outcomes pending",
    "observe": "audit output stats sums",
    "pipeline": "context fusion origin screen search",
    "policy": "addresses fields filter google guard hosts invisible judge query rules sensitive "
    "table walk wrappers",
    "providers": "serper",
    "state": "allowance cache limits quota",
    "upstream": "client health lookup pacing replies retry router steering",
}
_SETUP = """
from mypyc.build import mypycify
from setuptools import setup

# Extras need not be installed, and only these modules' own faults matter here.
options = ["--ignore-missing-imports", "--follow-imports=silent"]
modules = mypycify([*options, *{files}], opt_level="2", debug_level="0", group_name="gateway.fast")
setup(packages=[], ext_modules=modules)
"""


class Compile(BuildHookInterface):
    def initialize(self, version, build_data):
        # In a copy: compiled files left beside the source would hide every later edit.
        self.folder = Path(tempfile.mkdtemp())
        shutil.copytree(Path(self.root, "gateway"), self.folder / "gateway")
        files = [f"gateway/{at}/{name}.py" for at, own in COMPILED.items() for name in own.split()]
        (self.folder / "setup.py").write_text(_SETUP.format(files=files))
        command = [sys.executable, "setup.py", "--quiet", "build_ext", "--inplace"]
        subprocess.run(command, cwd=self.folder, check=True)
        for file in (self.folder / "gateway").rglob("*.so"):
            build_data["force_include"][str(file)] = str(file.relative_to(self.folder))
        build_data.update(pure_python=False, infer_tag=True)

    def finalize(self, version, build_data, artifact_path):
        shutil.rmtree(self.folder)
