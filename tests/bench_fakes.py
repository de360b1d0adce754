"""What a worker of `bench` can import."""

import getpass
import os
from pathlib import Path

from xeschedule.bench import running


class Troubled(running.Bencher):
    def check(self):
        if self.built.launches[0].kind == "matmul":
            print(f"in {Path.cwd()}/kernel.spv of {getpass.getuser()}", flush=True)
            os.abort()
        return super().check()
