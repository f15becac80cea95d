/* Each command takes the words after its name, and returns the exit status. */
#pragma once

int command_record(char **arguments);
int command_trace(char **arguments);
int command_calls(char **arguments);
int command_pprof(char **arguments);
int command_top(char **arguments);
int command_web(char **arguments);
int command_events(char **arguments);
int command_requests(char **arguments);
int command_why(char **arguments);
int command_diff(char **arguments);
int command_waits(char **arguments);
int command_processes(char **arguments);
int command_stacks(char **arguments);
int command_metrics(char **arguments);
int command_fetch(char **arguments);
int command_check(char **arguments);
int command_export(char **arguments);
int command_doctor(char **arguments);
