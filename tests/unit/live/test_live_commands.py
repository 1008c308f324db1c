import pytest
from click.testing import CliRunner
from live_fakes import install_camera_driver

from brushcam.cli import brushcam

pytestmark = pytest.mark.usefixtures("fake_model")

# pyvirtualcam's message for a device that exists but cannot be opened.
PERMISSION_MESSAGE = (
    "Could not access /dev/video0 due to missing permissions. Did you add your user to the 'video' group? "
    "Run 'usermod -a -G video myusername' and log out and in again."
)


def assert_command_fails(command, cause):
    result = CliRunner().invoke(brushcam, command.split())
    assert result.exit_code != 0
    (line,) = result.stderr.splitlines()
    assert cause in line


@pytest.mark.parametrize(
    ("command", "cause"),
    [
        ("live --source demo --fps nan", "--fps"),
        ("studio --fps nan", "--fps"),
        ("live --source demo --fps 1e999", "--fps"),
        ("live --source demo --alpha nan", "--alpha"),
        ("live --source demo --seconds nan", "--seconds"),
        ("demo --seconds 1e308", "--seconds"),
        ("live --source 99999999999999999999 --no-window", "index"),
        ("live --source demo --no-window --record out.xyz", "must end in"),
        ("live --source demo --no-window --record - --json", "--json"),
        ("live --source demo --mic-delay 80", "needs --mic"),
        ("live --source demo --no-control --control-port 0", "cannot be combined"),
        ("live --source demo --output-directory /dev/null/takes", "cannot create"),
    ],
)
def test_invalid_option_prints_one_line(command, cause):
    assert_command_fails(command, cause)


def test_virtual_camera_permission_advice_is_shown(monkeypatch):
    install_camera_driver(monkeypatch, RuntimeError(PERMISSION_MESSAGE))
    assert_command_fails("live --source demo --no-window --virtual-cam", "usermod -a -G video")
