// Prints a hash of what the core makes of each file named, to compare between processors.
#include <iostream>

#include "exercise.h"

int main(int count, char** arguments) {
  std::vector<std::uint8_t> memory;
  for (const char* path : std::span(arguments, count).subspan(1)) {
    const mmload::Bytes file = mmload::FileReader().read({path, 0, {}, {}}, 1 << 24, memory);
    std::cout << mmload::exercise(file) << ' ' << path << '\n';
  }
}
