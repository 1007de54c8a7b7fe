// Chooses an instruction set at run time, and checks a scan's arguments before it starts.
#pragma once

#include <string>
#include <vector>

#include "dscan/kernels/cpu/layout.h"

namespace dscan {

// Those that this processor runs, fastest first.
std::vector<std::string> instruction_sets();

// Runs `request`, whose scratch it supplies. Returns the number of candidates written.
size_t scan(const std::string& instruction_set, const std::string& screen, ScanRequest& request);

}  // namespace dscan
