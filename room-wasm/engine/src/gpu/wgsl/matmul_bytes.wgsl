// `matmul.wgsl`'s sums in packed integers. Two blocks at a time give each of the 128 threads one
// of weights and one of input to fetch.

// [block, row] and [block, token]. At 48 bytes apart, eight neighbours lie in different banks.
var<workgroup> w_tile: array<array<Bytes, 64>, 2>;
var<workgroup> x_tile: array<array<Bytes, 64>, 2>;

fn multiply(tile: Tile, lane: u32, token_lane: u32) -> array<Sums, {{tokens}}> {
    let slot = token_lane % 8u;
    let own = token_lane / 8u;
    let start = input_start(tile.first_token + slot * 8u + lane);
    #for t in ts
    var sums{{t}} = Sums();
    #endfor
    fetch(tile, slot, lane, own);
    var input = x[start + min(own, BLOCKS - 1u)];

    for (var index = 0u; index < BLOCKS; index += 2u) {
        #for m in range(matrices | length)
        if {{is_of(m)}} {
            w_tile[own][slot * 8u + lane] = to_bytes{{m}}(fetched{{m}});
        }
        #endfor
        x_tile[own][slot * 8u + lane] = input;
        workgroupBarrier();

        fetch(tile, slot, lane, index + 2u + own);
        input = x[start + min(index + 2u + own, BLOCKS - 1u)];
        for (var block = 0u; block < min(2u, BLOCKS - index); block++) {
            #for t in ts
            let x{{t}} = x_tile[block][token_lane + {{t}}u * TOKEN_LANES];
            #endfor
            #for r in range(8)
            let w{{r}} = w_tile[block][{{8 * r}}u + lane];
            #for t in ts
            #set sum = "sums" ~ t ~ [".low.", ".high."][r // 4] ~ "xyzw"[r % 4]
            {{sum}} = add_bytes({{sum}}, w{{r}}, x{{t}});
            #endfor
            #endfor
        }
        workgroupBarrier();
    }
    return array({% for t in ts %}sums{{t}}, {% endfor %});
}
