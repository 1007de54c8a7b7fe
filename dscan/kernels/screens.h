// The float32 screens: cheap tests that every true hit passes.
//
// A screen sees a pair's counts as table[group][level of a][level of b] and returns a number that
// is negative only if the pair is certainly below the threshold. `F` is a float or a vector of
// floats with one pair to a lane. The header needs no library, so that device code can share it.
//
// A screen with kBounded also has may_reach(a, b), which is false only if no pair of two runs of
// variants can reach the threshold. The cutoff's margin covers the rounding in bounds.h too.
#pragma once

#include "dscan/kernels/association_screens.h"
#include "dscan/kernels/linkage_screens.h"
#include "dscan/kernels/trait_screens.h"

namespace dscan {

// The screens by the names that contract.py gives them.
namespace screens {
using chi8_paper = Chi8Screen<false>;
using chi8_proportional = Chi8Screen<true>;
using boost = BoostScreen;
using odds_ratio = OddsRatioScreen;
using correlation = CorrelationScreen;
using ld_contrast = LdContrastScreen;
using rule = RuleScreen;
using trait_additive = TraitScreen<Tested::kProduct>;
using trait_interaction = TraitScreen<Tested::kInteraction>;
using trait_joint = TraitScreen<Tested::kJoint>;
using r2_haplotype = HaplotypeR2Screen;
using r2_genotype = GenotypeR2Screen;
using r2_ml = LikeliestR2Screen;
}  // namespace screens

// Whether a screen's second table sums the weights of the first one's samples.
template <class Screen>
constexpr bool kIsWeighted = false;
template <Tested kTested>
constexpr bool kIsWeighted<TraitScreen<kTested>> = true;

template <class Screen>
DSCAN_INLINE Screen make_screen(double threshold, double samples, const TraitFacts* facts) {
  if constexpr (kIsWeighted<Screen>) {
    return Screen(threshold, *facts);
  } else {
    return Screen(threshold, samples);
  }
}

template <class Screen>
struct Tag {
  using Type = Screen;
};

// Calls visit(name, Tag<Screen>) for every screen.
template <class Visit>
DSCAN_INLINE void for_each_screen(Visit&& visit) {
  visit("chi8_paper", Tag<screens::chi8_paper>{});
  visit("chi8_proportional", Tag<screens::chi8_proportional>{});
  visit("boost", Tag<screens::boost>{});
  visit("odds_ratio", Tag<screens::odds_ratio>{});
  visit("correlation", Tag<screens::correlation>{});
  visit("ld_contrast", Tag<screens::ld_contrast>{});
  visit("rule", Tag<screens::rule>{});
  visit("trait_additive", Tag<screens::trait_additive>{});
  visit("trait_interaction", Tag<screens::trait_interaction>{});
  visit("trait_joint", Tag<screens::trait_joint>{});
  visit("r2_haplotype", Tag<screens::r2_haplotype>{});
  visit("r2_genotype", Tag<screens::r2_genotype>{});
  visit("r2_ml", Tag<screens::r2_ml>{});
}

// Calls visit(Tag<Screen>) for the screen at that offset in for_each_screen.
template <class Visit>
DSCAN_INLINE void with_screen(int wanted, Visit&& visit) {
  int place = 0;
  for_each_screen([&](const char*, auto tag) {
    if (place++ == wanted) visit(tag);
  });
}

}  // namespace dscan
