/* The emulated cards. KRYLOVD_EMULATED_GPUS lists their targets; by default there is one, of the build's own. */
#ifndef TESTS_EMULATOR_CARDS_H
#define TESTS_EMULATOR_CARDS_H

#include <cstddef>

namespace emulator
{

constexpr size_t CARD_BYTES = size_t{8} << 30;

/* The lanes in a wavefront of the card in use. */
unsigned wave_width();

} // namespace emulator

#endif
