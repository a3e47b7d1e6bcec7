    hls::stream<${name}_pixel<${name}_data_t>> data;
    hls::stream<${name}_pixel<${name}_result_t>> res;
    for (long i = 0; i < ${pixels_in}; i++) {
        ${name}_pixel<${name}_data_t> pixel;
        for (auto &channel : pixel.channels) channel = next_number();
        data.write(pixel);
    }
    ${name}_top(data, res);
    for (long i = 0; i < ${pixels_out}; i++) {
        if (res.empty()) stop("too few pixels came out");
        for (auto &channel : res.read().channels) expect(channel.to_double(), event);
    }
    if (!data.empty() || !res.empty()) stop("pixels were left in a stream");
