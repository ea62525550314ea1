class X:
    glu=0; aba=1; mix=.5; key0=1.; read0=1.; vote0=.5; ema=.1; group=4; tree=0; l1=0.; patience=99; mult=1.; bmult=1.; block=112; att=1; steps=0
