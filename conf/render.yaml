defaults:
  - shared
  - _self_

out: out/render
spp: auto
photo: false                # true refines in passes and saves after each; auto spp is then 4095
frame: 0                    # which frame of the camera path and the animation
buffers: []                 # more buffers to write, such as [normal,depth,mip_level], or all
probe: null                 # a pixel's [x,y], to list its surface, material and lights
hdr: null                   # scrgb or pq, to write the picture for an HDR display too
hdr_peak: 1000              # nits, where that picture levels off
paper_white: 200            # nits, near which it shows light of 1
auto:                       # what auto means on each kind of device
  cpu: {width: 512, height: 288, spp: 32}
  gpu: {width: 1280, height: 720, spp: 256}
