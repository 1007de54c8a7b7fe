// Decodes the records of a VCF into bit planes, one variant for each ALT allele.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>
#include <vector>

namespace dscan {

// In the order of dscan.calls.PLANES.
enum Plane { kHet, kHomAlt, kMissing, kHaploid, kPhased, kAltFirst, kPlaneCount };

struct VcfRecords {
  std::string labels;  // CHROM, ID, REF and ALT of each variant, each followed by a tab
  std::vector<int64_t> positions;
  std::vector<uint8_t> phase_sets;  // whether a phased heterozygote names a phase set
  std::vector<uint8_t> bits;        // [variant][plane][byte], rows padded to 8 bytes
  size_t lines = 0;                 // read so far; after an error, the last is the bad one
  std::string error;                // empty when all lines were read
  size_t multiallelic = 0, without_genotypes = 0;
  size_t called = 0, half_calls = 0, polyploid_calls = 0;
};

// `text` is whole lines from below the header.
VcfRecords parse_vcf_records(std::string_view text, size_t samples);

}  // namespace dscan
