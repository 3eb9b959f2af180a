proxy: proxy.cpp
	$(CXX) -std=c++17 $(CXXFLAGS) -I$(PREFIX)/include proxy.cpp $(PREFIX)/lib/libllama.so $(PREFIX)/lib/libggml.so \
		-Wl,-rpath-link,$(PREFIX)/lib -Wl,--allow-shlib-undefined -o proxy
