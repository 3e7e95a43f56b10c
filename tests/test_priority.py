"""Real-time priority, as a user with no special rights gets it."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from rtbss.audio import priority

UNPRIVILEGED = """
import os, resource
from rtbss.audio import priority

resource.setrlimit(resource.RLIMIT_RTPRIO, (0, 0))
if os.geteuid() == 0:
    os.setuid(65534)
with priority.real_time(priority.DEVICE, inherited=False) as granted:
    print(granted)
"""
FAVOURED = """
import os, threading
from rtbss.audio import priority

def in_a_thread(function):
    (thread := threading.Thread(target=function)).start()
    thread.join()

def process():
    with priority.real_time(priority.PROCESSING, inherited=False):
        in_a_thread(lambda: print(os.getpriority(os.PRIO_PROCESS, 0), os.sched_getscheduler(0)))

os.nice({})
priority.favour_threads()
in_a_thread(process)
"""


@pytest.mark.parametrize("chosen", [0, 3])
def test_the_learners_thread_is_favoured_where_allowed_unless_the_user_chose_otherwise(chosen):
    def run(*command):
        return subprocess.run(command, capture_output=True, text=True).stdout.split()

    allowed = run("nice", "-n", str(priority.NICE), "nice")[0]
    wanted = min(19, os.nice(0) + chosen) or int(allowed)
    assert run(sys.executable, "-c", FAVOURED.format(chosen)) == [str(wanted), str(os.SCHED_OTHER)]


def test_the_answer_is_what_the_system_did():
    with priority.real_time(priority.PROCESSING, inherited=True) as granted:
        assert granted == (os.sched_getscheduler(0) == os.SCHED_RR)
    assert os.sched_getscheduler(0) != os.SCHED_RR
    assert subprocess.check_output([sys.executable, "-c", UNPRIVILEGED], text=True) == "False\n"


def test_the_service_may_have_every_priority_that_is_asked_for():
    unit = (Path(__file__).parents[1] / "configs/rtbss.service").read_text()
    assert (
        int(re.search(r"^LimitRTPRIO=(\d+)$", unit, re.MULTILINE)[1]) >= priority.DEVICE > priority.PROCESSING
    )
