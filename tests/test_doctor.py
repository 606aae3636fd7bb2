"""`rollcage doctor`, on hosts that are broken for real inside private namespaces."""

import pytest
from support.host import on_broken_host
from support.program import IS_ROOT, has_many_ids, json_lines
from support.world_tasks import Town

needs_root = pytest.mark.skipif(not IS_ROOT, reason="needs root")
WITHOUT_MOUNTS = "setpriv --bounding-set -sys_admin"


def by_check(text):
    return {line["check"]: line for line in json_lines(text)}


def test_a_working_host_passes_and_its_gaps_come_with_fixes(rollcage):
    checks = by_check(rollcage("doctor", "--json").stdout)
    assert checks["sandbox"]["status"] == "ok"
    assert checks["ids"]["status"] == ("ok" if has_many_ids() else "weak")
    assert all(check["fix"] for check in checks.values() if check["status"] != "ok")
    assert rollcage("doctor").stdout.startswith("ok     sandbox ")


def test_without_user_namespaces_nothing_runs_and_the_sysctl_is_named(rollcage, task):
    setup = "echo 0 > /proc/sys/user/max_user_namespaces &&"
    doctor = on_broken_host(rollcage, ["--map-root-user"], setup, "doctor")
    assert doctor.returncode == 1
    assert "sysctl -w user.max_user_namespaces=" in doctor.stdout
    run = on_broken_host(rollcage, ["--map-root-user"], setup, "run", task(), "--json")
    assert run.returncode == 1
    assert "user.max_" in run.stdout + run.stderr or "rollcage doctor" in run.stderr
    assert not any(outcome["status"] == "scored" for outcome in json_lines(run.stdout))


def test_without_user_namespaces_a_task_with_only_a_world_still_runs(rollcage, tmp_path):
    setup = "echo 0 > /proc/sys/user/max_user_namespaces &&"
    arguments = ["run", Town(tmp_path / "bundle").task(), "--agent", "nop", "--keep", "--json"]
    run = on_broken_host(rollcage, ["--map-root-user"], setup, *arguments)
    assert [(o["status"], o["kept"]) for o in json_lines(run.stdout)] == [("scored", True)], run.stderr


def test_ubuntus_apparmor_rule_is_explained(rollcage):
    # This kernel need not have AppArmor: the namespaces are really refused, and only the sysctl is made up.
    setup = """
        echo 0 > /proc/sys/user/max_user_namespaces && mount -t tmpfs none /proc/sys/kernel &&
        echo 1 > /proc/sys/kernel/apparmor_restrict_unprivileged_userns &&"""
    doctor = on_broken_host(rollcage, ["--map-root-user", "--mount"], setup, "doctor")
    assert doctor.returncode == 1
    assert "AppArmor" in doctor.stdout
    assert "userns," in doctor.stdout


@needs_root
def test_the_machines_root_is_never_a_sandboxs_root(rollcage):
    doctor = on_broken_host(rollcage, ["--map-root-user"], "", "doctor", "--json")
    assert "the machine's root" in by_check(doctor.stdout)["sandbox"]["detail"]


@needs_root
def test_a_containers_masked_proc_is_explained(rollcage):
    setup = f"mount --bind -o ro /proc/sys /proc/sys && {WITHOUT_MOUNTS}"
    checks = by_check(on_broken_host(rollcage, ["--mount"], setup, "doctor", "--json").stdout)
    assert checks["sandbox"]["status"] == "broken"
    assert "masked" in checks["container"]["detail"]
    assert "systempaths=unconfined" in checks["container"]["fix"]


@needs_root
def test_a_containers_root_needs_no_right_to_mount(rollcage):
    checks = by_check(on_broken_host(rollcage, ["--mount"], WITHOUT_MOUNTS, "doctor", "--json").stdout)
    assert (checks["sandbox"]["status"], checks["ids"]["status"]) == ("ok", "ok")


def test_a_scratch_folder_that_cannot_be_made_is_named(rollcage):
    result = rollcage("doctor", "--json", env={"ROLLCAGE_SCRATCH": "/proc/scratch"}, status=1)
    assert "ROLLCAGE_SCRATCH" in by_check(result.stdout)["scratch"]["fix"]
