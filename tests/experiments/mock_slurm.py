"""Stand-ins for Slurm's commands, which run a job array on this machine.

Called as `mock_slurm.py FOLDER COMMAND ...`. Each call is logged in FOLDER. Tasks beyond the
array's limit stay queued for good.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

ARRAY = "77"
folder, command, arguments = Path(sys.argv[1]), sys.argv[2], sys.argv[3:]
with (folder / f"{command}.log").open("a") as log:
    print(Path(arguments[0]).read_text() if command == "sbatch" else arguments, file=log)

if command == "sbatch":
    script = Path(arguments[0]).read_text()
    last, limit = map(int, re.search(r"--array=0-(\d+)%(\d+)", script).groups())
    for task in range(min(last + 1, limit)):
        own = {"ARRAY_JOB_ID": ARRAY, "ARRAY_TASK_ID": task, "JOB_ID": task, "CPUS_ON_NODE": 1}
        subprocess.Popen(
            ["bash", "-c", script],
            env=os.environ | {f"SLURM_{name}": str(value) for name, value in own.items()},
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )
    print("Submitted batch job", ARRAY)
elif command == "srun":
    _, _, output, _, error, *program = arguments
    for stream, pattern in enumerate((output, error), 1):
        file = Path(pattern.replace("%A", ARRAY).replace("%a", os.environ["SLURM_ARRAY_TASK_ID"]))
        file.parent.mkdir(parents=True, exist_ok=True)
        os.dup2(os.open(file, os.O_WRONLY | os.O_CREAT), stream)
    os.execv(program[0], program)
elif command == "sacct":
    print("JobID|State|NodeList")
