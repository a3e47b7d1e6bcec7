    static ${name}_data_t features_in[${slots} * ${channels}];
    static ${name}_result_t features_out[${slots} * ${channels}];
    static ${name}_hash_t hashes_in[2 * ${slots}], hashes_out[2 * ${slots}];
    for (auto &feature : features_in) feature = next_number();
    for (auto &hash : hashes_in) hash = (long long)next_number();
    ${name}_top(features_in, features_out, hashes_in, hashes_out);
    for (auto &feature : features_out) expect(feature.to_double(), event);
    for (auto &hash : hashes_out) expect(hash.to_double(), event);
