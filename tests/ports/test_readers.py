"""The readers, built for aarch64, on recordings from both processors: see `./dev test-emulated`."""

from test_released import test_a_recording_reads_as_it_did  # noqa: F401
