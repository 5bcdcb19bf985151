// out[i] = 3 * in[i] + i for i = 16 * group + lane. r1: local ids; r2: the two addresses.
(W) shl (1|M0) r3.0<1>:ud r0.1<0;1,0>:ud 4:uw
add (16|M0) r4.0<1>:ud r3.0<0;1,0>:ud r1.0<16;16,1>:uw
shl (8|M0) r6.0<1>:uq r4.0<8;8,1>:ud 2:uw
shl (8|M8) r8.0<1>:uq r5.0<8;8,1>:ud 2:uw
add (8|M0) r10.0<1>:uq r6.0<4;4,1>:uq r2.0<0;1,0>:uq
add (8|M8) r12.0<1>:uq r8.0<4;4,1>:uq r2.0<0;1,0>:uq
add (8|M0) r14.0<1>:uq r6.0<4;4,1>:uq r2.1<0;1,0>:uq
add (8|M8) r16.0<1>:uq r8.0<4;4,1>:uq r2.1<0;1,0>:uq
send (16|M0) r20:ud r10:ud 0xC 0x082411FF
mul (16|M0) r22.0<1>:ud r20.0<8;8,1>:ud 3:uw
add (16|M0) r22.0<1>:ud r22.0<8;8,1>:ud r4.0<8;8,1>:ud
sends (16|M0) null:ud r14 r22 0x8C 0x080691FF
(W) mov (8|M0) r127.0<1>:ud r0.0<8;8,1>:ud
(W) send (8|M0) null r127 0x27 0x02000010 {EOT}
