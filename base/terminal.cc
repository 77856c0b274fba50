#include "base/terminal.h"

#include <fcntl.h>
#include <sys/ioctl.h>
#include <termios.h>
#include <unistd.h>

#include <cstdlib>

#include "base/error.h"

namespace mpirr {

Channel make_output_channel(bool terminal) {
  if (!terminal) return make_pipe();
  constexpr int kFlags = O_RDWR | O_NOCTTY | O_CLOEXEC;
  Fd controller(posix_openpt(kFlags));
  const char* name = controller && unlockpt(controller.get()) == 0 ? ptsname(controller.get()) : nullptr;
  Fd device(name != nullptr ? open(name, kFlags) : -1);
  termios modes{};
  if (!device || tcgetattr(device.get(), &modes) != 0) throw system_error("cannot open a pseudo-terminal");
  cfmakeraw(&modes);
  tcsetattr(device.get(), TCSANOW, &modes);
  if (winsize size{}; ioctl(STDOUT_FILENO, TIOCGWINSZ, &size) == 0) ioctl(device.get(), TIOCSWINSZ, &size);
  return {std::move(controller), std::move(device)};
}

}  // namespace mpirr
