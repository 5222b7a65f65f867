part: xcvu9p-fsgd2104-2L-e
lut: 1,182,240
dsp: 6840
bram: 2160
dies: 3
die: {lut: 350000, dsp: 2200}
bank_count: 4
bank_gbps: 19.2
port_bytes: 16
default_banks: {a: 0, b: 1, c: 1}
unconfirmed: [bram]
