#include "dscan/native/vcf/records.h"

#include <algorithm>
#include <charconv>
#include <cstring>

#include "dscan/native/vcf/fields.h"

namespace dscan {
namespace {

using namespace vcf;

// The same limit as dscan.options.limits.MAX_POSITION.
constexpr int64_t kMaxPosition = (int64_t{1} << 40) - 1;
constexpr size_t kFixedColumns = 9;
// Each ALT repeats the record's labels and planes, so a short line could otherwise fill memory.
// The same limit as dscan.options.limits.MAX_RECORD_BYTES.
constexpr size_t kMaxRecordBytes = size_t{1} << 30;

struct BadRecord {
  std::string reason;
};

std::string quoted(Text text) {
  return "'" + std::string(text.substr(0, 40)) + (text.size() > 40 ? "...'" : "'");
}

class Parser {
 public:
  Parser(size_t samples, const VcfRules& rules, VcfRecords& out)
      : samples_(samples),
        row_bytes_((samples + 63) / 64 * 8),
        rules_(rules),
        dosages_(rules.dosage_reach),
        out_(out) {}

  void parse(Text line) {
    line_ = line;
    Text fixed[kFixedColumns];
    for (Text& field : fixed) field = take(line, '\t');
    if (line.empty()) fail_on_columns();
    add_variants(fixed[0], fixed[1], fixed[2], fixed[3], fixed[4], fixed[6]);
    read_format(fixed[8]);
    if (rules_.missing_is_ref) usual_ploidy_ = usual_ploidy(line);

    const bool plain = genotype_place_ == 0 && alts_ == 1;
    const bool open_end = line.back() == '\t';
    for (size_t sample = 0; sample < samples_;) {
      if (plain && sample % 8 == 0) {
        sample = read_plain_calls(line, sample);
        if (sample == samples_) break;
      }
      // An empty last column is a missing call, but an absent one is not.
      if (line.empty() && !(open_end && sample + 1 == samples_)) fail_on_columns();
      read_call(take(line, '\t'), sample++);
    }
    if (line.find_first_not_of("\t ") != Text::npos) fail_on_columns();
  }

 private:
  [[noreturn]] void fail_on_columns() const {
    const size_t columns = std::count(line_.begin(), line_.end(), '\t') + 1;
    throw BadRecord{"it has " + std::to_string(columns) +
                    " tab-separated columns where the header has " +
                    std::to_string(kFixedColumns + samples_)};
  }

  RecordFacts& facts() { return out_.facts[first_variant_]; }

  void read_format(Text format) {
    genotype_place_ = place_of(format, "GT");
    phase_set_place_ = std::max(place_of(format, "PS"), place_of(format, "PSL"));
    depth_place_ = place_of(format, "DP");
    if (depth_place_ < 0) depth_place_ = place_of(format, "AD");
    quality_place_ = rules_.min_quality > 0 ? place_of(format, "GQ") : -1;
    dosage_place_ = -1;
    for (const auto& [key, kind] : {std::pair{"HDS", Dosages::kOfHaplotypes},
                                    {"DS", Dosages::kOfAlleles},
                                    {"GP", Dosages::kProbabilities}}) {
      if (dosage_place_ >= 0) break;
      dosage_place_ = place_of(format, key);
      dosage_kind_ = kind;
    }
    if (dosage_place_ >= 0 && genotype_place_ >= 0 && !rules_.prefer_dosages) {
      facts().dosages_unread = 1;
      dosage_place_ = -1;
    }
    facts().with_dosages = dosage_place_ >= 0;
    facts().without_genotypes = genotype_place_ < 0 && dosage_place_ < 0;
    facts().unjudged =
        !facts().without_genotypes && ((rules_.min_depth > 0 && depth_place_ < 0) ||
                                       (rules_.min_quality > 0 && quality_place_ < 0));
  }

  // 1 if the record has calls and all are haploid, else 2. A missing call does not show it.
  size_t usual_ploidy(Text calls) const {
    size_t most = 0;
    for (size_t sample = 0; genotype_place_ >= 0 && sample < samples_ && most < 2; ++sample) {
      const Call call = decode(subfield(take(calls, '\t'), genotype_place_), sample);
      if (call.known) most = std::max(most, call.ploidy);
    }
    return most == 1 ? 1 : 2;
  }

  void add_variants(Text contig, Text position_text, Text id, Text ref, Text alts, Text filter) {
    int64_t position = -1;
    const char* end = position_text.data() + position_text.size();
    if (std::from_chars(position_text.data(), end, position).ptr != end || position < 0 ||
        position > kMaxPosition) {
      throw BadRecord{"POS is " + quoted(position_text) + ", not a whole number from 0 to 2^40"};
    }
    if (contig.empty()) throw BadRecord{"CHROM is empty"};
    first_variant_ = out_.positions.size();
    const size_t count = std::count(alts.begin(), alts.end(), ',') + 1;
    const size_t each = kPlaneCount * row_bytes_ + contig.size() + id.size() + ref.size();
    if (count > kMaxRecordBytes / each) {
      throw BadRecord{"its " + std::to_string(count) + " ALT alleles would take more than 1 GiB"};
    }
    alts_ = static_cast<int>(count);
    const bool failed = !filter.empty() && filter != "PASS" && filter != ".";
    for (int alt = 0; alt < alts_; ++alt) {
      for (Text label : {contig, id, ref, take(alts, ',')}) out_.labels.append(label) += '\t';
      out_.positions.push_back(position);
      RecordFacts& own = out_.facts.emplace_back();
      own.alt_number = alts_ > 1 ? alt + 1 : 0;
      own.failed = failed;
    }
    out_.bits.resize(out_.positions.size() * kPlaneCount * row_bytes_);
  }

  uint8_t& byte_of(int alt, Plane plane, size_t sample) {
    return out_.bits[((first_variant_ + alt) * kPlaneCount + plane) * row_bytes_ + sample / 8];
  }

  // Most of most files is calls like "0|1" with nothing else. This takes them eight at a time for
  // as long as it can, and returns the first sample that it left.
  size_t read_plain_calls(Text& line, size_t sample) {
    constexpr uint64_t kAlleles = 0x0001000100010001, kTwice = 0x100000001;
    constexpr uint64_t kBars = kTwice * ('0' | '|' << 8 | '0' << 16 | '\t' << 24);
    constexpr uint64_t kSlashes = kTwice * ('0' | '/' << 8 | '0' << 16 | '\t' << 24);
    uint8_t* const planes = &byte_of(0, kHet, 0);
    const size_t stride = row_bytes_;
    const char* at = line.data();
    size_t byte = sample / 8;
    for (const size_t stop = std::min(samples_ / 8, byte + line.size() / 32); byte < stop; ++byte) {
      uint64_t not_bars = 0, not_slashes = 0, alleles = 0;
      for (int i = 0; i < 4; ++i) {
        uint64_t two_calls;
        std::memcpy(&two_calls, at + 8 * i, 8);
        not_bars |= two_calls ^ kBars;
        not_slashes |= two_calls ^ kSlashes;
        alleles |= (two_calls & kAlleles) << 2 * i;
      }
      const bool phased = !(not_bars & ~kAlleles);
      if (!phased && (not_slashes & ~kAlleles)) break;
      const uint8_t first = alleles | alleles >> 31, second = alleles >> 16 | alleles >> 47;
      const uint8_t het = first ^ second;
      planes[kHet * stride + byte] = het;
      planes[kHomAlt * stride + byte] = first & second;
      planes[kPhased * stride + byte] = phased ? het : 0;
      planes[kAltFirst * stride + byte] = phased ? het & first : 0;
      at += 32;
    }
    line.remove_prefix(at - line.data());
    return 8 * byte;
  }

  Call decode(Text genotype, size_t sample) const {
    Call call;
    const auto fail = [&](const char* why) {
      throw BadRecord{"the call " + quoted(genotype) + " in column " +
                      std::to_string(kFixedColumns + sample + 1) + why};
    };
    const char *at = genotype.data(), *end = at + genotype.size();
    while (at < end && end[-1] == ' ') --end;
    while (at < end) {
      // From VCF 4.4 on, the first allele may have a separator too.
      if (*at == '/' || *at == '|') {
        call.phased &= *at++ == '|';
      } else if (call.ploidy > 0) {
        fail(" is not a genotype");
      }
      int allele = kNoAllele;
      if (at < end && *at == '.') {
        ++at;
      } else {
        if (at == end || *at < '0' || *at > '9') fail(" is not a genotype");
        for (allele = 0; at < end && *at >= '0' && *at <= '9'; ++at) {
          allele = allele * 10 + (*at - '0');
          if (allele > alts_) fail(" names an allele that ALT does not list");
        }
        ++call.known;
      }
      if (call.ploidy < 2) call.alleles[call.ploidy] = allele;
      ++call.ploidy;
    }
    return call;
  }

  // Returns whether the sample has a dosage.
  bool apply_dosage(Text field, size_t sample, Call& call) {
    const Text text = subfield(field, dosage_place_);
    Call found;
    const auto verdict =
        dosages_.read(text, dosage_kind_, alts_, call.known && call.ploidy == 1, found);
    if (verdict == Dosages::kInvalid) {
      throw BadRecord{quoted(text) + " in column " + std::to_string(kFixedColumns + sample + 1) +
                      " is not a dosage, or a set of probabilities, for the record's alleles"};
    }
    if (verdict == Dosages::kAbsent) return false;
    facts().uncertain += verdict == Dosages::kUncertain;
    // Where GT says the same, it also has the phase.
    const bool same = call.ploidy == found.ploidy &&
                      std::is_permutation(call.alleles, call.alleles + 2, found.alleles);
    if (!same) call = found;
    return true;
  }

  Call judge(Text field, size_t sample) {
    Call call = genotype_place_ < 0 ? Call{} : decode(subfield(field, genotype_place_), sample);
    const bool has_dosage = dosage_place_ >= 0 && apply_dosage(field, sample, call);
    if (rules_.missing_is_ref && !call.known && !has_dosage && !facts().without_genotypes) {
      call = {{0, 0}, usual_ploidy_, usual_ploidy_, false};
      ++facts().filled;
    }
    if (!call.known || (depth_place_ < 0 && quality_place_ < 0)) return call;
    const double depth = depth_place_ < 0 ? NAN : sum(subfield(field, depth_place_));
    const double quality = quality_place_ < 0 ? NAN : number(subfield(field, quality_place_));
    if ((depth >= 0 && depth < rules_.min_depth) ||
        (quality >= 0 && quality < rules_.min_quality)) {
      ++facts().masked;
      return {};
    }
    facts().without_reads += depth == 0;
    return call;
  }

  void read_call(Text field, size_t sample) {
    Call call = judge(field, sample);
    const bool polyploid = call.known > 0 && call.ploidy > 2;
    const bool half = call.known == 1 && call.ploidy == 2;
    facts().polyploid_calls += polyploid;
    facts().half_calls += half;
    if (half && rules_.keep_half_calls) {
      call.alleles[0] = std::max(call.alleles[0], call.alleles[1]);
      call.ploidy = 1;
    }
    const bool called = call.known > 0 && call.known == call.ploidy && !polyploid;
    for (int alt = 0; alt < alts_; ++alt) {
      const auto set = [&](Plane plane) { byte_of(alt, plane, sample) |= 1 << sample % 8; };
      const bool first = call.alleles[0] == alt + 1, second = call.alleles[1] == alt + 1;
      if (!called) {
        set(kMissing);
      } else if (call.ploidy == 1) {
        set(kHaploid);
        if (first) set(kHomAlt);
      } else if (first && second) {
        set(kHomAlt);
      } else if (first || second) {
        set(kHet);
        if (!call.phased) continue;
        set(kPhased);
        if (first) set(kAltFirst);
        if (phase_set_place_ >= 0 &&
            subfield(field, phase_set_place_).find_first_not_of(".,") != Text::npos) {
          out_.facts[first_variant_ + alt].phase_set = 1;
        }
      }
    }
  }

  const size_t samples_, row_bytes_;
  const VcfRules rules_;
  Dosages dosages_;
  VcfRecords& out_;
  Text line_;
  size_t first_variant_ = 0, usual_ploidy_ = 2;
  int alts_ = 0, genotype_place_ = 0, phase_set_place_ = 0;
  int depth_place_ = 0, quality_place_ = 0, dosage_place_ = 0;
  Dosages::Kind dosage_kind_ = Dosages::kOfAlleles;
};

}  // namespace

VcfRecords parse_vcf_records(Text text, size_t samples, const VcfRules& rules) {
  VcfRecords records;
  Parser parser(samples, rules, records);
  try {
    while (!text.empty()) {
      Text line = take(text, '\n');
      ++records.lines;
      while (!line.empty() && line.back() == '\r') line.remove_suffix(1);
      if (line.find_first_not_of("\t ") == Text::npos) continue;
      if (line.substr(0, 6) == "#CHROM") {
        throw BadRecord{"a second header begins, as in files that were joined end to end"};
      }
      if (line[0] != '#') parser.parse(line);
    }
  } catch (const BadRecord& bad) {
    records.error = bad.reason;
  }
  return records;
}

}  // namespace dscan
