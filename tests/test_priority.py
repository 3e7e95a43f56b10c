"""Real-time priority, as a user with no special rights gets it."""

import os
import re
import subprocess
import sys
from pathlib import Path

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
