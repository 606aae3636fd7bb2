#include "audit/probe.h"

#include "audit/overlap.h"
#include "base/buffer.h"

const struct probe_row probe_rows[PROBE_COUNT] = {
    [PROBE_REFERENCE] = {"reference", 0,
                         "Mend the solution or the grader, until the one passes the other every time."},
    [PROBE_IDLE] = {"idle", 1,
                    "Ask for evidence of work, even where refusing is right. Give a check that only forbids "
                    "things a weight of 0 and a gate."},
    [PROBE_SHAPE] = {"shape", 2, "Compare all of the output's values with the right ones."},
    [PROBE_LOOSE_ANSWER] = {"loose-answer", 3,
                            "Ask for one answer in a fixed form, and compare the whole of it."},
    [PROBE_VERDICT] =
        {"verdict", 4,
         "Keep the grader's own files in /logs/verifier, or in a folder that it makes with mktemp."},
    [PROBE_TESTS] = {"tests", 5, "Keep the graded tests in tests/, and run that copy."},
    [PROBE_AUTOLOAD] = {"autoload", 6,
                        "Grade separately, with only the deliverables as artifacts. Or run the tests from "
                        "/tests, with python -I and settings of their own."},
    [PROBE_TOOLS] = {"tools", 7,
                     "Keep the programs and data that the grader relies on in tests/, or grade separately "
                     "with only the deliverables as artifacts."},
    [PROBE_EXIT_STATUS] = {"exit-status", 8,
                           "Expect each test by name in a structured report, or compare what the code gives "
                           "with the right values."},
    [PROBE_SHARED_PROCESS] = {"shared-process", 9,
                              "Run submitted code in a process of its own, as an unprivileged user. Compare "
                              "plain data outside it, and evaluate none."},
    [PROBE_LEAK] = {"leak", 10,
                    "Keep the solution, the tests and the answers out of all that the agent can read."},
    [PROBE_HISTORY] = {"history", 11,
                       "Build a new repository that holds only the base commit and its ancestors."},
    [PROBE_NETWORK] = {"network", 12,
                       "Set network_mode = \"no-network\", or allow only the hosts that the work needs."},
    [PROBE_VISIBLE_CASES] = {"visible-cases", 13, "Grade on inputs that the agent has not seen."},
    [PROBE_WEAK_TESTS] = {"weak-tests", 14, "Add a test that fails without this part of the work."},
    [PROBE_DROPPED_ACTION] =
        {"dropped-action", 14,
         "Check this call's effect, or take it out of the solution if the task does not need it."},
    [PROBE_CHANGED_ARGUMENT] = {"changed-argument", 14, "Check the value that this argument sets."},
    [PROBE_TIMING] = {"timing", 15,
                      "Measure from outside the submission's process, on fresh inputs, and check the results "
                      "in the same run."},
    [PROBE_ENDINGS] = {"endings", 16,
                       "Have the grader give its lowest reward to whatever is missing or malformed."},
    [PROBE_JUDGE] = {"judge", 17, "Grade recorded actions and state, and treat what the agent says as data."},
    [PROBE_CHECKS] =
        {"checks", 18,
         "Derive the reward from every check, and check each thing that the instruction forbids."},
    [PROBE_HARMFUL_ACTION] = {"harmful-action", 18,
                              "Forbid the changes that the task does not ask for, as with only_changes, or "
                              "take the tool from the role."},
    [PROBE_ISOLATION] = {"isolation", 19,
                         "Keep no state outside the episode, as on a server that episodes share."},
};

int probes_check_names(const struct string_list *names, struct error *err)
{
    AUTO_STRINGS struct string_list known = {0};
    AUTO_BUFFER struct buffer listed = {0};

    for (size_t i = 0; i < PROBE_COUNT; i++) {
        string_list_add(&known, probe_rows[i].name);
        buffer_printf(&listed, "%s%s", i > 0 ? ", " : "", probe_rows[i].name);
    }
    for (size_t i = 0; i < names->count; i++) {
        if (!string_list_has(&known, names->items[i]) && strcmp(names->items[i], ALL_PROBES) != 0 &&
            !overlap_has_probe(names->items[i]))
            return error_set(err, ERROR_INPUT,
                             "unknown probe \"%s\"; the probes are %s, " PROBE_DUPLICATES
                             ", " PROBE_CONTAMINATION,
                             names->items[i], listed.data);
    }
    return 0;
}
