import pytest
from support.workbench import is_alive, until


def shell(bench, text, settings="", **options):
    bench.write("scenarios/s.sh", text)
    bench.configure(settings)
    return bench.project.run("s", **options).step("s")


def output(bench):
    return bench.project.logs()[-1].output


@pytest.mark.parametrize("failing", ["false", "false | cat", "(exit 1)"])
def test_stops_at_the_first_failing_command_or_pipeline_stage(bench, failing):
    step = shell(bench, f"echo one >> trace\n{failing}\necho two >> trace\n")
    assert (step.status, step.return_code, bench.lines()) == ("error", "1", ["one"])


def test_follows_its_own_first_line(bench):
    assert shell(bench, "#!/usr/bin/env sh\nfalse\necho after >> trace\n").status == "done"
    assert bench.lines() == ["after"]


def test_a_missing_interpreter_is_named(bench):
    assert "cannot start /no/such/shell" in shell(bench, "#!/no/such/shell\n").error


def test_the_error_has_the_exit_code_and_the_last_line(bench):
    step = shell(bench, "echo working\necho 'disk is full' >&2\nexit 7\n")
    assert (step.return_code, step.error) == ("7", "scenarios/s.sh:1: the script exited with code 7: disk is full")
    assert output(bench) == "working\ndisk is full\n"


def test_death_by_a_signal(bench):
    step = shell(bench, "kill -9 $$\n")
    assert step.return_code == "137"
    assert "killed by signal 9" in step.error


def test_values_stay_data(bench):
    value = "a b; $(touch hacked) `touch hacked` '\"\n*"
    settings = "variables: {v: {}, none: {nullable: true}}"
    shell(bench, 'printf "%s|%s|%s" "$v" "${none}" "$step_name $run_number" > out\n', settings, variables={"v": value})
    assert (bench.folder / "out").read_text() == f"{value}||s 1"
    assert not (bench.folder / "hacked").exists()


def test_a_variable_with_no_value_fails_before_anything_runs(bench):
    step = shell(bench, 'touch began\necho "folder/$v"\n', "variables: {v: {}}")
    assert "variable 'v' has no value" in step.error
    assert not (bench.folder / "began").exists()


def test_windows_line_ends_and_a_byte_order_mark_change_nothing(bench):
    step = shell(bench, b'\xef\xbb\xbf#!/bin/bash\r\nx=1\r\necho "$x$(basename "$(dirname "$0")")" >> trace\r\n')
    assert (step.status, bench.lines()) == ("done", ["1scenarios"])
    assert [path.name for path in (bench.folder / "scenarios").iterdir()] == ["s.sh"]


def test_runs_the_code_that_it_recorded(bench):
    bench.write("scenarios/s.sh", "echo old >> trace\n")
    bench.run("steps: [{name: edit, shell: 'echo \"echo new >> trace\" > scenarios/s.sh'}, {run: s}]")
    assert bench.lines() == ["old"]
    assert bench.project.logs(step="s")[0].code == "echo old >> trace\n"


def test_standard_input_is_empty(bench):
    assert shell(bench, "cat; echo end\n").status == "done"
    assert output(bench) == "end\n"


def test_a_child_that_keeps_the_pipe_does_not_hold_up_the_run(bench):
    assert shell(bench, "(until [ -e go ]; do sleep 0.05; done) &\necho $! > pid\n").status == "done"
    assert is_alive(bench.lines("pid")[0])
    bench.write("go", "")
    until(lambda: not is_alive(bench.lines("pid")[0]))


def test_long_and_binary_output_is_capped_and_says_so(bench):
    assert shell(bench, "echo first; head -c 30000000 /dev/urandom; echo; echo last\n").status == "done"
    stored = output(bench)
    assert stored.startswith("first\n")
    assert stored.endswith("\nlast\n")
    assert "output is capped" in stored
    assert len(stored) < 1_200_000


def test_a_timeout_ends_the_whole_process_tree(bench):
    bench.write(
        "scenarios/s.sh",
        """
        setsid bash -c 'trap "" TERM; echo $$ >> pids; exec sleep 600' &
        env -i sleep 600 & echo $! >> pids
        trap 'exit 0' TERM
        wait
        """,
    )
    report = bench.run("steps: [{run: s, timeout: 1s}]")
    assert (report.step("s").return_code, report.step("s").error) == ("TIMEOUT", "timed out after 1s")
    assert not any(map(is_alive, bench.lines("pids")))


def test_what_a_failed_script_left_running_is_ended(bench):
    assert shell(bench, "sleep 600 & echo $! > pid; false").status == "error"
    assert not is_alive(bench.lines("pid")[0])


@pytest.mark.parametrize("text", ["for v in 1 2; do echo $v; done", "echo hi # $v", "v=1; echo $v", "echo ${v:-none}"])
def test_a_name_that_the_script_fills_itself_needs_no_value(bench, text):
    assert shell(bench, text, "variables: {v: {}}").status == "done"
