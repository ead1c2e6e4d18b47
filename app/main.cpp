#include "app/command.hpp"

int main(int argc, char** argv) { return fp64sim::run_command_line(argc, argv); }
