"""These tests run on Windows, or under Wine through ./run."""

from kit.tools import IS_WINDOWS

collect_ignore_glob = [] if IS_WINDOWS else ["*"]
