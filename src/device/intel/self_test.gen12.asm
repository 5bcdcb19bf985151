// out[i] = 3 * in[i] + i for i = 16 * group + lane. r1: local ids; r2: the two addresses.
// Both arrays lie in one page, so adding an offset never carries into the high half.
(W) shl (1|M0) r3.0<1>:ud r0.1<0;1,0>:ud 4:uw
add (16|M0) r4.0<1>:ud r3.0<0;1,0>:ud r1.0<16;16,1>:uw {@1}
shl (16|M0) r6.0<1>:ud r4.0<8;8,1>:ud 2:uw {@1}
add (8|M0) r10.0<2>:ud r6.0<8;8,1>:ud r2.0<0;1,0>:ud {@1}
add (8|M8) r12.0<2>:ud r7.0<8;8,1>:ud r2.0<0;1,0>:ud
add (8|M0) r14.0<2>:ud r6.0<8;8,1>:ud r2.2<0;1,0>:ud
add (8|M8) r16.0<2>:ud r7.0<8;8,1>:ud r2.2<0;1,0>:ud
mov (8|M0) r10.1<2>:ud r2.1<0;1,0>:ud {@1}
mov (8|M8) r12.1<2>:ud r2.1<0;1,0>:ud
mov (8|M0) r14.1<2>:ud r2.3<0;1,0>:ud
mov (8|M8) r16.1<2>:ud r2.3<0;1,0>:ud
send.dc1 (16|M0) r20 r10 null 0x0 0x082411FF {@1,$0}
mul (16|M0) r22.0<1>:ud r20.0<8;8,1>:ud 3:uw {$0.dst}
add (16|M0) r22.0<1>:ud r22.0<8;8,1>:ud r4.0<8;8,1>:ud {@1}
send.dc1 (16|M0) null r14 r22 0x80 0x080691FF {@1,$1}
(W) mov (8|M0) r127.0<1>:ud r0.0<8;8,1>:ud
(W) send.dc0 (8|M0) r24 r0 null 0x0 0x0219E000 {$2}
(W) mov (8|M0) null<1>:ud r24.0<8;8,1>:ud {$2.dst}
(W) send.ts (8|M0) null r127 null 0x0 0x02000010 {EOT,@1}
